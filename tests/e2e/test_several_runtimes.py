"""A process with USDT probes of its own, and Go in a library."""

import sys

import go_builds
import pytest
from c_targets import perform
from harness import Reports, run

BRIEFLY = ("-d", "100ms", "--format", "json")


def load_go(puppet):
    library = go_builds.build(go_builds.NEWEST, "c-shared")
    assert perform(puppet, f"call 0 getpid {library}") == [puppet.pid]
    return library.name


def test_the_programs_own_is_chosen_and_the_other_named(puppet):
    library = load_go(puppet)
    done = run("-p", puppet.pid, *BRIEFLY)
    assert Reports(done.stdout).summary["runtime"] == "usdt"
    assert f"this is usdt; it also has go in {library}; choose with --runtime" in done.stderr


@pytest.mark.parametrize("option", ["--runtime", "--library"])
def test_either_option_chooses_the_other(puppet, option):
    library = load_go(puppet)
    done = run("-p", puppet.pid, *BRIEFLY, option, "go" if option == "--runtime" else library)
    assert Reports(done.stdout).summary["runtime"] == "go"
    assert f"this is go in {library}; it also has usdt;" in done.stderr


def test_one_that_is_loaded_later_is_named_too(puppet, attach):
    profiler = attach(puppet.pid)
    library = load_go(puppet)
    perform(puppet, "spin 20")
    assert f"it also has go in {library}" in profiler.line(profiler.process.stderr)


def test_code_that_is_mapped_twice_as_by_v8_is_one_runtime(start):
    library = str(go_builds.build(go_builds.NEWEST, "c-shared"))
    script = f"""
import ctypes, mmap
ctypes.CDLL({library!r})
code = next(line for line in open("/proc/self/maps") if "r-xp" in line and {library!r} in line)
offset, flags = int(code.split()[2], 16) + 8192, mmap.PROT_READ | mmap.PROT_EXEC
with open({library!r}, "rb") as file:
    again = mmap.mmap(file.fileno(), 4096, mmap.MAP_PRIVATE, flags, offset=offset)
print(flush=True)
input()"""
    host = start(sys.executable, "-c", script)
    assert host.line() == "\n"
    done = run("-p", host.pid, *BRIEFLY)
    assert Reports(done.stdout).summary["runtime"] == "go"
    assert "also has" not in done.stderr


def test_a_library_that_is_not_there_is_refused(puppet):
    done = run("-p", puppet.pid, "--library", "libabsent")
    assert (done.returncode, done.stdout) == (5, "")
    assert "'libabsent'; leave out --library" in done.stderr
