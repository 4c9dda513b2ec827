"""Finding Go toolchains, building tests/targets/go with them, and reading Go's own traces."""

import functools
import json
import os
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

from harness import TARGETS, TOOLCHAINS, Child, cached_build, missing, need

OLDEST, DEBIAN, MIDDLE, PREVIOUS, NEWEST = "1.18", "1.19", "1.22", "1.26", "1.27"
BUILD_TIMEOUT_S = 600

STRIP = "-ldflags=-s -w"
VARIANTS = {
    "plain": [],
    "stripped": [STRIP],
    "pie": ["-buildmode=pie", STRIP],
    # The compiler's own profile has casgstatus inlined into the scheduler.
    "pgo": ["-gcflags=runtime=-pgoprofile={root}/src/cmd/compile/default.pgo", STRIP],
    "no-pull": ["-tags=nopull", STRIP],
    "server": ["-tags=server", STRIP],
    "cgo": ["-tags=foreign", "-buildmode=pie", f"{STRIP} -linkmode=external"],
    "c-shared": ["-buildmode=c-shared", STRIP],
    "c-archive": ["-buildmode=c-archive"],
    "plugin": ["-buildmode=plugin", STRIP],
    "plugin-host": [STRIP],
}
# The variants that are built from another package than the loads. All of them need cgo.
PACKAGES = {
    "c-shared": "./library",
    "c-archive": "./library",
    "plugin": "./plugin",
    "plugin-host": "./plugin_host",
}


@functools.cache
def toolchain(release):
    """The root of a Go installation of that release, such as "1.22"."""
    roots = [*sorted(TOOLCHAINS.glob("go-*/go")), *sorted(Path("/usr/lib").glob("go-*"))]
    if on_path := shutil.which("go"):
        roots.append(Path(on_path).resolve().parents[1])
    for root in roots:
        version = root / "VERSION"
        if version.is_file() and re.match(rf"go{re.escape(release)}\b", version.read_text()):
            return root
    return missing(f"Go {release}")


def go(release, *args, cgo=False):
    environment = {name: value for name, value in os.environ.items() if name != "GOROOT"}
    environment.update(GOTOOLCHAIN="local", GOFLAGS="", CC="gcc", CGO_ENABLED=str(int(cgo)))
    environment.update(GOMODCACHE=str(TOOLCHAINS / "go-modules"), GOPROXY="off")
    done = subprocess.run(
        [toolchain(release) / "bin" / "go", *args],
        cwd=TARGETS / "go",
        env=environment,
        capture_output=True,
        text=True,
        timeout=BUILD_TIMEOUT_S,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@functools.cache
def build(release=NEWEST, variant="stripped"):
    """The path of the program of loads, or of one of PACKAGES."""
    cgo = variant == "cgo" or variant in PACKAGES
    if cgo:
        need("gcc")
    name = f"go{release}-{variant}"
    flags = ["-buildvcs=false", *(f.format(root=toolchain(release)) for f in VARIANTS[variant])]

    def make(folder):
        go(release, "build", *flags, "-o", folder / name, PACKAGES.get(variant, "."), cgo=cgo)

    inputs = [TARGETS / "go", toolchain(release) / "VERSION", str(TARGETS), *flags]
    return cached_build(name, inputs, make) / name


class Load(Child):
    """One of the program's loads, ready to run."""

    def __init__(self, program, *args, procs=2, preemptible=True):
        debug = f"asyncpreemptoff={int(not preemptible)}"
        environment = {**os.environ, "GOMAXPROCS": str(procs), "GODEBUG": debug}
        super().__init__([program, *args], env=environment)
        assert self.line() == "ready\n"

    def run(self):
        """Runs the load, and returns its own counts."""
        self.tell()
        return json.loads(self.line())


def traced_slices(trace):
    """The slices of each goroutine that began and ended within a file of runtime/trace."""
    events = go(NEWEST, "tool", "trace", "-d=parsed", trace)
    slices, began, ended, left_syscall = Counter(), set(), set(), set()
    for goroutine, old, new in re.findall(r"GoID=(\d+) (\w+)->(\w+)", events):
        if old == "NotExist":
            began.add(goroutine)
        elif new == "NotExist":
            ended.add(goroutine)
        elif (old, new) == ("Syscall", "Runnable"):
            left_syscall.add(goroutine)
        elif (old, new) == ("Runnable", "Running"):
            # Going on after a system call is no new slice, even if it meant queueing.
            slices[goroutine] += goroutine not in left_syscall
            left_syscall.discard(goroutine)
    return {goroutine: slices[goroutine] for goroutine in began & ended}
