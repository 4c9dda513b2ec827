"""Releases of Tokio that fiberprof does not know, made by changing a build of one that it does."""

import re
import shutil
import struct

import pytest
from c_targets import build, output_of
from harness import Reports, run
from tokio_builds import program
from tokio_loads import YIELDERS, group

LATER = "1.99.0"
VTABLE_TRAILER, VTABLE_ID = 7 * 8, 9 * 8


class Copy:
    """Of a build whose symbols say where its parts are, with a later version in its paths."""

    def __init__(self, folder, name="load"):
        self.original = program("newest", name)
        self.path = folder / name
        self.bytes = bytearray(self.original.read_bytes())
        self.bytes = self.bytes.replace(b"/tokio-1.55.0/", f"/tokio-{LATER}/".encode())

    def offset(self, address):
        loads = re.findall(
            r"LOAD +(\w+) (\w+) \w+ (\w+)", output_of("readelf", "-lW", self.original)
        )
        for offset, start, size in ([int(word, 16) for word in load] for load in loads):
            if start <= address < start + size:
                return address - start + offset
        raise AssertionError(f"{address:#x} is not in the file")

    def functions(self, name):
        symbols = output_of("nm", "--demangle", "--print-size", self.original)
        found = re.findall(rf"^(\w+) (\w+) t {name}$", symbols, flags=re.M | re.I)
        assert found, name
        return {int(address, 16): int(size, 16) for address, size in found}

    def add_to_vtables(self, field, amount):
        polls = self.functions("tokio::runtime::task::raw::poll")
        relocations = output_of("readelf", "-rW", self.original)
        for place, value in re.findall(r"^(\w+) +\w+ R_X86_64_RELATIVE +(\w+)", relocations, re.M):
            if int(value, 16) in polls:
                at = self.offset(int(place, 16)) + field
                [old] = struct.unpack_from("q", self.bytes, at)
                struct.pack_into("q", self.bytes, at, old + amount)

    def change_code(self, function, old, new):
        changes = 0
        for address, size in self.functions(function).items():
            code = slice(start := self.offset(address), start + size)
            self.bytes[code], count = re.subn(old, new, self.bytes[code], flags=re.S)
            changes += count
        assert changes, f"{function} is compiled in another way"

    def save(self):
        self.path.write_bytes(self.bytes)
        shutil.copymode(self.original, self.path)
        return self.path


def start_idle(start, copy):
    """With this scheduler it has made no task, so the damage does it no harm."""
    target = start(copy.save(), "current")
    assert target.line() == "ready\n"
    return target


def has_probed_page(target):
    """A probe leaves a private copy of its page behind, even once it is gone."""
    with open(f"/proc/{target.pid}/smaps") as smaps:
        sizes = re.findall(r" r-xp .*?^Anonymous: +(\d+)", smaps.read(), flags=re.S | re.M)
    assert sizes
    return any(map(int, sizes))


def test_a_later_release_is_measured_after_one_notice(tmp_path):
    report = tmp_path / "report"
    command = [Copy(tmp_path).save(), "multi", "count 7"]

    done = run("--mode", "exact", "--format", "json", "-o", report, "--", *command)

    assert done.returncode == 0, done.stderr
    assert done.stderr.count(f"tokio {LATER} is newer than this fiberprof knows") == 1
    summary = Reports(report.read_text()).summary
    assert summary["runtime_version"] == LATER
    assert group(summary, "yielder")["slices"] == 8 * YIELDERS


def test_a_known_release_gets_no_notice_and_its_probes_show(start, attach):
    target = start(program(), "current")
    target.line()
    assert not has_probed_page(target)

    assert "newer" not in run("-p", target.pid, "-d", "10ms").stderr
    attach(target.pid)

    assert has_probed_page(target)


@pytest.mark.parametrize(
    ("field", "amount", "check"),
    [
        (VTABLE_ID, 8, "no poll leaves its task's id on the thread"),
        (VTABLE_TRAILER, 1, "no task has a vtable of the expected form"),
    ],
)
def test_a_damaged_layout_is_refused_with_no_probe(start, tmp_path, field, amount, check):
    copy = Copy(tmp_path)
    copy.add_to_vtables(field, amount)
    target = start_idle(start, copy)

    done = run("-p", target.pid, "-d", "10ms")

    assert done.returncode == 5
    assert f"Tokio {LATER} in {copy.path}: {check}; " in done.stderr
    assert not has_probed_page(target)


def test_other_bits_for_a_running_task_are_refused(start, tmp_path):
    copy = Copy(tmp_path)
    # `inc rdx`, which sets the bit, becomes `dec rdx`.
    copy.change_code(".*State::transition_to_running", b"\x48\xff\xc2", b"\x48\xff\xca")
    target = start_idle(start, copy)

    done = run("-p", target.pid, "-d", "10ms")

    assert done.returncode == 5
    assert "a poll does not mark its task as running" in done.stderr
    assert not has_probed_page(target)


def test_an_unfamiliar_end_of_a_poll_leaves_sampling(start, tmp_path):
    copy = Copy(tmp_path)
    # In each copy of that transition, an `and` with ~(RUNNING | CANCELLED) now keeps both.
    copy.change_code(
        ".*(?:transition_to_idle|Harness<T,S>::poll)", rb"(\x83[\xe0-\xe7])\xde", b"\\1\xff"
    )
    target = start_idle(start, copy)

    done = run("-p", target.pid, "-d", "10ms")

    assert done.returncode == 0, done.stderr
    assert f"only sampling: cannot probe Tokio {LATER} in {copy.path}: its polls end" in done.stderr
    assert "passed every check" not in done.stderr
    assert not has_probed_page(target)


def test_a_tokio_with_no_familiar_task_is_refused_by_its_version(start, tmp_path):
    source = tmp_path / "old.c"
    source.write_text(
        "#include <unistd.h>\n"
        'const char *const location = "/tokio-1.8.5/src/lib.rs";\n'
        'int main(void) { return write(1, "ready\\n", 6) + pause(); }\n'
    )
    build(tmp_path / "old", source, "-fPIE", "-pie")
    target = start(tmp_path / "old")
    target.line()

    result = run("-p", target.pid, "-d", "10ms")

    assert result.returncode == 5
    assert "has Tokio 1.8.5" in result.stderr and "Tokio 1.24 to" in result.stderr
