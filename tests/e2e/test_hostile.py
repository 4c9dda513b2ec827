"""Targets made to exhaust us, against the time and memory that docs/operating/safety.md states."""

import json
import os
import shutil
import signal
import struct
import subprocess
import tempfile
from pathlib import Path

import go_builds
import pytest
from c_targets import HOG, build, output_of
from harness import DEMO, FIBERPROF, run
from inspection import peek

CPU_LIMIT_S = 10
MEMORY_LIMIT_BYTES = 1536 << 20
FAILED, NO_RUNTIME = 1, 5
MB, GB, TB = 1 << 20, 1 << 30, 1 << 40
SYMBOL = struct.Struct("<IBBHQQ")


def run_within_limits(*args):
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        command = ["prlimit", f"--cpu={2 * CPU_LIMIT_S}", FIBERPROF, *map(str, args)]
        child = subprocess.Popen(command, stdout=out, stderr=errors)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        assert usage.ru_utime + usage.ru_stime < CPU_LIMIT_S
        assert usage.ru_maxrss * 1024 < MEMORY_LIMIT_BYTES
        out.seek(0)
        errors.seek(0)
        return subprocess.CompletedProcess(command, child.returncode, out.read(), errors.read())


def assert_refused(status, words, *args):
    done = run_within_limits(*args)
    assert (done.returncode, done.stdout) == (status, "")
    (line,) = done.stderr.splitlines()
    assert words in line


def rewrite_section(path, name, change=bytes, size=0):
    """Moves a section to the file's end, changed, and padded to `size` with a hole."""
    with open(path, "r+b") as file:
        head = file.read(MB)
        (start,) = struct.unpack_from("<Q", head, 40)
        count, names_index = struct.unpack_from("<HH", head, 60)
        # Of each header: the name, the offset and the size.
        headers = [struct.unpack_from("<I20xQQ", head, start + 64 * i) for i in range(count)]

        def contents(index):
            return os.pread(file.fileno(), min(headers[index][2], MB), headers[index][1])

        names = contents(names_index)
        index = [names[at:].partition(b"\0")[0].decode() for at, *_ in headers].index(name)
        data = change(contents(index))
        end, size = (file.seek(0, os.SEEK_END) // MB + 1) * MB, max(size, len(data))
        file.truncate(end + size)
        os.pwrite(file.fileno(), data, end)
        os.pwrite(file.fileno(), struct.pack("<QQ", end, size), start + 64 * index + 24)


def poke(memory, address, word):
    os.pwrite(memory.fileno(), word.to_bytes(8, "little"), address)


@pytest.fixture
def demo(tmp_path):
    return shutil.copy(DEMO, tmp_path)


@pytest.fixture
def hog(start, demo):
    def start_hog(**options):
        target = start(demo, "--duration=0", *HOG, **options)
        assert target.line() == "running\n"
        return target.pid

    return start_hog


def assert_profiled(pid):
    done = run_within_limits("profile", "-p", pid, "-d", "200ms", "--format", "folded")
    assert done.returncode == 0, done.stderr
    assert "hog" in done.stdout


def test_a_cyclic_list_of_fibers_is_refused(crystal):
    target = crystal("release")
    target.run("park", 3)
    target.process.send_signal(signal.SIGSTOP)
    listed = json.loads(run("dump", "-p", target.pid, "--format", "json").stdout)
    fibers = {int(fiber["id"]) for fiber in listed["fibers"]}
    with open(f"/proc/{target.pid}/mem", "r+b", buffering=0) as memory:
        # Each link from one fiber to another now leads back to the first of the two.
        for fiber in fibers:
            for field in range(fiber, fiber + 128, 8):
                if peek(memory, field) in fibers:
                    poke(memory, field, fiber)
    assert_refused(FAILED, "Fiber.fibers is unreadable or damaged", "dump", "-p", target.pid)


def test_an_absurd_number_of_goroutines_is_refused(load):
    program = go_builds.build(variant="plain")
    (symbol,) = [s for s in output_of("nm", program).splitlines() if s.endswith(" runtime.allgs")]
    target = load(program, "names")
    target.process.send_signal(signal.SIGSTOP)
    with open(f"/proc/{target.pid}/mem", "r+b", buffering=0) as memory:
        for length_then_capacity in (8, 16):
            poke(memory, int(symbol.split()[0], 16) + length_then_capacity, 1 << 60)
    assert_refused(FAILED, "runtime.allgs is unreadable or damaged", "dump", "-p", target.pid)


@pytest.mark.parametrize("section", [".note.stapsdt", ".shstrtab"])
def test_huge_notes_or_names_of_sections_are_not_read(demo, hog, section):
    rewrite_section(demo, section, size=4 * GB)
    assert_refused(NO_RUNTIME, "no supported runtime", "-p", hog(), "-d", "100ms")


def test_a_profile_does_without_huge_symbols_dwarf_and_perf_maps(demo, hog):
    for section in (".symtab", ".strtab", ".debug_info", ".eh_frame"):
        rewrite_section(demo, section, size=4 * GB)
    pid = hog()
    perf_map = Path(f"/tmp/perf-{pid}.map")
    perf_map.touch()
    try:
        os.truncate(perf_map, TB)
        assert_profiled(pid)
    finally:
        perf_map.unlink()


def test_a_profile_does_without_a_huge_link_to_a_debug_file(demo, hog):
    output_of("objcopy", "--strip-debug", f"--add-gnu-debuglink={DEMO}", demo)
    rewrite_section(demo, ".gnu_debuglink", size=2 * GB)
    assert_profiled(hog())


@pytest.mark.parametrize("end", [b"\0", b""], ids=["ended", "endless"])
def test_a_profile_copes_with_many_symbols_of_one_huge_name(demo, hog, end):
    # 0x12: a global function.
    sections = output_of("readelf", "-SW", demo)
    text = int(sections.partition("] .text ")[0].rpartition("[")[2])
    rewrite_section(demo, ".symtab", lambda _: SYMBOL.pack(1, 0x12, 0, text, 0, 1) * 400_000)
    rewrite_section(demo, ".strtab", lambda _: b"\0" + b"x" * 16 * MB + end)
    assert_profiled(hog())


def test_libraries_whose_symbols_are_too_many_together_are_refused(start, tmp_path):
    libraries = [build(tmp_path / "0.so", "-shared", "-x", "c", "/dev/null")]
    libraries += [shutil.copy(libraries[0], tmp_path / f"{n}.so") for n in range(1, 5)]
    for library in libraries:
        rewrite_section(library, ".symtab", size=SYMBOL.size * 16 * MB)
    target = start("cat", env={**os.environ, "LD_PRELOAD": " ".join(map(str, libraries))})
    target.tell("loaded")
    assert target.line() == "loaded\n"
    assert_refused(NO_RUNTIME, "symbol tables", "-p", target.pid, "-d", "100ms")


@pytest.mark.parametrize(("section", "size"), [(".debug_str", 500 * MB), (".eh_frame", 250 * MB)])
def test_a_profile_limits_what_it_reads_of_all_libraries_together(start, tmp_path, section, size):
    flags = ["-shared", "-fPIC", "-DLIBRARY", "-g", "-fno-omit-frame-pointer"]
    libraries = [build(tmp_path / "0.so", *flags, "chain.c")]
    libraries += [shutil.copy(libraries[0], tmp_path / f"{n}.so") for n in range(1, 8)]
    for library in libraries:
        rewrite_section(library, section, size=size)
    target = start(build(tmp_path / "chain", "chain.c"), *libraries)
    assert target.line() == "running\n"
    assert_profiled(target.pid)


def test_probes_whose_symbols_take_too_long_to_find_are_refused(start, tmp_path):
    program = build(tmp_path / "puppet", "puppet.c", "-DNO_PROBES", "operands.c")
    rewrite_section(program, ".note.stapsdt", lambda notes: notes * 900)
    rewrite_section(program, ".symtab", size=SYMBOL.size * 16 * MB)
    assert_refused(NO_RUNTIME, "take too long", "-p", start(program).pid, "-d", "100ms")
