"""A JDK, cats-effect or Dart that is newer than fiberprof knows, or whose layout is damaged."""

import json
import os
import re
import signal
import struct
import subprocess
import tempfile
import zipfile
from pathlib import Path

import cats_builds
import dart_builds
import jvm_builds
import pytest
from c_targets import build, output_of
from cats_builds import QUICK, CatsLoad
from harness import FIBERPROF, TIMEOUT_S, TOOLCHAINS, missing, named, need, run
from inspection import CodePages
from jvm_builds import BEFORE_VIRTUAL_THREADS, CARRIERS, NEWEST, join_paths

LATER_JDK = 27
NOTICE = "is newer than this fiberprof knows"


def run_on_stopped(pid):
    """A short run, and whether it placed a probe in the code or a watchpoint on a thread."""
    os.kill(pid, signal.SIGSTOP)
    os.waitpid(pid, os.WUNTRACED)
    threads, code = set(os.listdir(f"/proc/{pid}/task")), CodePages(pid)
    with tempfile.NamedTemporaryFile("r") as log:
        strace = [need("strace"), "-f", "-o", log.name, "-e", "trace=perf_event_open"]
        command = [*strace, FIBERPROF, "-p", str(pid), "-d", "100ms"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S)
        watched = re.findall(r"PERF_TYPE_BREAKPOINT.*\}, (\d+),", log.read())
    was_probed = code.have_changed() or not threads.isdisjoint(watched)
    os.kill(pid, signal.SIGCONT)
    return done, was_probed


def assert_tried(pid, release):
    done = run("-p", pid, "-d", "100ms")
    assert done.returncode == 0, done.stderr
    assert done.stderr.count(f"{release} {NOTICE}") == 1


def assert_refused(pid, *words):
    done, was_probed = run_on_stopped(pid)

    assert (done.returncode, done.stdout, was_probed) == (5, "", False)
    (line,) = done.stderr.splitlines()
    for word in words:
        assert word in line


@pytest.fixture
def later_java(start):
    def start_load(*args):
        launcher = TOOLCHAINS / f"jre-{LATER_JDK}" / "java"
        if not launcher.exists():
            missing(f"JRE {LATER_JDK}")
        load = start(launcher, *jvm_builds.command(NEWEST, *args)[1:])
        assert load.line() == "ready\n", load.finish()
        return load

    return start_load


def run_once(load):
    load.tell()
    return json.loads(load.line())


def test_a_real_later_jdk_has_its_slices_counted(later_java, attach):
    load = later_java("Yields", 10, 200)
    assert_tried(load.pid, "")
    run_once(load)  # or a thread may unmount while another initializes a class
    profiler = attach(load.pid)
    own = run_once(load)
    summary = profiler.interrupt().summary

    group = named(summary["groups"], "yielder")
    assert (group["slices"], group["migrations"]) == (10 * 201, own["migrations"])
    assert summary["runtime_version"].startswith(f"{LATER_JDK}.")
    assert {worker["name"] for worker in summary["workers"]} <= CARRIERS


def test_the_agent_hooks_a_real_later_jdk(later_java, attach):
    load = later_java("Robbed", 50)
    profiler = attach(load.pid, "--agent")
    own = run_once(load)
    loot = named(profiler.interrupt().summary["groups"], "loot")

    assert loot["steals"] == own["steals"]
    assert loot["queued_ns"] + loot["run_ns"] >= own["queued_min_ns"]


def jvm_library(pid):
    """Its path, and the address at which it begins."""
    maps = Path(f"/proc/{pid}/maps").read_text().splitlines()
    first = next(line for line in maps if line.endswith("/libjvm.so"))
    return first.split()[-1], int(first.split("-")[0], 16)


def overwrite(pid, address, data):
    with open(f"/proc/{pid}/mem", "wb", buffering=0) as memory:
        memory.seek(address)
        memory.write(data)


def test_a_jdk_is_not_judged_by_its_number(java):
    load = java(NEWEST, "Yields", 2, 2)
    run_once(load)
    path, base = jvm_library(load.pid)
    symbols = output_of("nm", path).splitlines()
    (major,) = [line for line in symbols if line.endswith("VM_Version17_vm_major_versionE")]
    done, was_probed = run_on_stopped(load.pid)
    assert was_probed
    assert NOTICE not in done.stderr

    overwrite(load.pid, base + int(major.split()[0], 16), struct.pack("i", 99))
    assert_tried(load.pid, "jvm 99.0.2")


@pytest.mark.parametrize(
    ("member", "check"),
    [("_vthread", "JavaThread::_vthread"), ("_fieldinfo_stream", "fields of java.lang.String")],
)
def test_a_jdk_whose_tables_lack_a_member_is_refused(java, member, check):
    load = java(NEWEST, "Yields", 2, 2)
    run_once(load)  # so that there are carriers to watch
    path, base = jvm_library(load.pid)
    contents, name, at = Path(path).read_bytes(), f"{member}\0".encode(), 0
    sections = output_of("readelf", "-SW", path).partition(" .rodata ")[2].split()
    address, offset, size = (int(word, 16) for word in sections[1:4])
    while (at := contents.find(name, max(at + 1, offset), offset + size)) > 0:
        overwrite(load.pid, base + address + at - offset, b"X")

    report, was_probed = run_on_stopped(load.pid)

    assert not was_probed
    for done in (report, run("dump", "-p", load.pid)):
        assert (done.returncode, done.stdout) == (5, "")
        for words in (f"JDK {NEWEST}.", path, check, "use a stock JDK"):
            assert words in done.stderr


def cats_effect_called(version, folder, children, change=lambda contents: contents):
    class_path = cats_builds.build("3.6.3").split(os.pathsep)
    (jar,) = [path for path in class_path if Path(path).name.startswith("cats-effect_")]
    renamed = folder / f"cats-effect_2.13-{version}.jar"
    with zipfile.ZipFile(jar) as old, zipfile.ZipFile(renamed, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)))
    class_path = join_paths(renamed if path == jar else path for path in class_path)
    children.append(CatsLoad("3.6.3", BEFORE_VIRTUAL_THREADS, flags=QUICK, class_path=class_path))
    return children[-1]


def test_a_later_cats_effect_is_tried(children, tmp_path):
    assert_tried(cats_effect_called("3.10.0", tmp_path, children).pid, "cats-effect 3.10.0")


def test_a_cats_effect_that_lacks_a_field_is_refused(children, tmp_path):
    def rename(contents):
        return contents.replace(b"tailPublisher", b"tailPublishes")

    target = cats_effect_called("3.10.0", tmp_path, children, rename)
    assert_refused(target.pid, "cats-effect 3.10.0", "tailPublisher", "use a release from 3.5")


def dart_called(version, start, folder, *damage):
    contents = dart_builds.load_command("aot")[0].read_bytes()
    for old, new in [(f"{dart_builds.VERSION} (stable)", f"{version} (stable)"), *damage]:
        contents = contents.replace(old.encode(), new.encode())
    program = folder / "altered"
    program.write_bytes(contents)
    program.chmod(0o755)
    target = start(program, "slices")
    assert target.line() == "ready\n"
    return target


def test_a_later_dart_is_tried(start, attach, tmp_path):
    target = dart_called("4.10.0", start, tmp_path)
    assert run_on_stopped(target.pid)[1]
    assert_tried(target.pid, "dart 4.10.0")
    profiler = attach(target.pid)
    own = run_once(target)

    assert (
        named(profiler.interrupt().summary["groups"], "often")["slices"] == own["slices"]["often"]
    )


def test_a_dart_that_cannot_be_verified_is_refused(start, tmp_path):
    target = dart_called("4.10.0", start, tmp_path, ("GetMainPortId\0", "GetMainPortID\0"))

    words = ["4.10.0", str(tmp_path / "altered"), "Dart_GetMainPortId", "use a stock Dart SDK"]
    assert_refused(target.pid, *words)


def test_a_dart_vm_in_a_library_is_refused_for_that(start, tmp_path):
    (tmp_path / "vm.c").write_text("void Dart_EnterIsolate(void) {}\n")
    library = build(tmp_path / "libdart.so", "-shared", "-fPIC", tmp_path / "vm.c")
    target = start("cat", env={**os.environ, "LD_PRELOAD": str(library)})
    target.tell("loaded")
    assert target.line() == "loaded\n"

    assert_refused(target.pid, str(library), "it is in a library", "link the VM into the program")
