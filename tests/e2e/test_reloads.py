"""Libraries with probes that are unloaded, and loaded again."""

import contextlib
import json
import time

import pytest
from c_targets import build
from harness import FIBERPROF


@pytest.fixture
def reload(start, tmp_path):
    """Loads a library for each letter. Gives their addresses, and fiberprof once it has ended."""

    def run_reloader(placing, names, *flags):
        for name in set(names):
            naming = f'-DNAME="{name}"'
            build(tmp_path / f"{name}.so", "-shared", "-fPIC", naming, *flags, "reloader.c")
        command = [build(tmp_path / "reloader", "reloader.c"), placing]
        command += [tmp_path / f"{name}.so" for name in names]
        options = ["--format=json", "-i", 0, "-o", tmp_path / "report"]
        profiler = start(FIBERPROF, *options, "--", *command)
        addresses = set()
        for _ in names:
            addresses.add(profiler.line())
            time.sleep(0.1)  # a name that was not resident is read afterwards
            with contextlib.suppress(BrokenPipeError):  # a refusal ends the command
                profiler.tell()
        said = profiler.finish()[1]
        groups = json.loads((tmp_path / "report").read_text())["groups"]
        slices = {group["name"]: group["slices"] for group in groups}
        return len(addresses), profiler.process.returncode, slices, said

    return run_reloader


def test_a_library_that_is_loaded_again_elsewhere_counts_each_slice_once(reload):
    assert reload("move", "aaa")[:3] == (3, 0, {"a": 3})


def test_libraries_that_take_turns_at_one_address_keep_their_own_names(reload):
    assert reload("stay", "aba")[:3] == (1, 0, {"a": 2, "b": 1})


def test_operands_that_move_with_their_library_are_refused(reload):
    _, status, _, said = reload("move", "aa", "-DSYMBOL")

    assert status == 5
    assert "was loaded again" in said
