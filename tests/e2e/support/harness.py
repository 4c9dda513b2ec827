"""Starting targets and fiberprof, and reading what they print."""

import fcntl
import hashlib
import json
import os
import select
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("FIBERPROF_BUILD", ROOT / "build"))
TARGETS = ROOT / "tests" / "targets"
IS_SANITIZED = bool(os.environ.get("FIBERPROF_SANITIZED"))
FIBERPROF = (BUILD / "sanitized" if IS_SANITIZED else BUILD) / "fiberprof"
DEMO = BUILD / "fiberprof-demo"
TOOLCHAINS = Path(os.environ.get("FIBERPROF_TOOLCHAINS", "/opt/fiberprof-toolchains"))
TIMEOUT_S = int(os.environ.get("FIBERPROF_TIMEOUT_S", 60))


def missing(what):
    """A missing toolchain skips the test for a user, and fails it in CI."""
    message = f"{what} is missing; scripts/check installs it"
    if os.environ.get("CI") == "true":
        pytest.fail(message)
    pytest.skip(message)


def need(program):
    return shutil.which(program) or missing(program)


def cached_build(name, sources, make):
    """A folder that `make(folder)` has filled, kept until a file under `sources` changes.

    `sources` may also hold strings, such as versions and flags.
    """
    digest = hashlib.sha256()
    for source in sources:
        if isinstance(source, Path):
            for file in sorted(source.rglob("*")) if source.is_dir() else [source]:
                digest.update(file.name.encode() + file.read_bytes() if file.is_file() else b"")
        else:
            digest.update(source.encode())
    folder = TOOLCHAINS / "builds" / f"{name}-{digest.hexdigest()[:16]}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".done").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
            (folder / ".done").touch()
    return folder


def run(*args, **options):
    """Runs fiberprof to its end."""
    command = [str(arg) for arg in (FIBERPROF, *args)]
    return subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S, **options)


def named(rows, name):
    """The one row of that name."""
    found = [row for row in rows if row["name"] == name]
    assert len(found) == 1, f"{name!r} among {[row['name'] for row in rows]}"
    return found[0]


class Child:
    """A process with pipes on all three streams, read a line at a time."""

    def __init__(self, command, **options):
        pipes = {name: subprocess.PIPE for name in ("stdin", "stdout", "stderr")}
        self.process = subprocess.Popen([str(arg) for arg in command], **{**pipes, **options})
        self.pid = self.process.pid
        self._unread = {self.process.stdout: b"", self.process.stderr: b""}

    def line(self, stream=None):
        """The next line of standard output, or of `stream`; "" at the end."""
        stream = stream or self.process.stdout
        deadline = time.monotonic() + TIMEOUT_S
        while b"\n" not in self._unread[stream]:
            left = max(deadline - time.monotonic(), 0)
            assert select.select([stream], [], [], left)[0], "no line came in time"
            chunk = os.read(stream.fileno(), 1 << 20)
            if not chunk:
                break
            self._unread[stream] += chunk
        line, newline, self._unread[stream] = self._unread[stream].partition(b"\n")
        return (line + newline).decode()

    def tell(self, line=""):
        self.process.stdin.write(f"{line}\n".encode())
        self.process.stdin.flush()

    def finish(self):
        """Waits for the end, and returns what is left of standard output and standard error."""
        rest = self.process.communicate(timeout=TIMEOUT_S)
        streams = (self.process.stdout, self.process.stderr)
        return [(self._unread[s] + (more or b"")).decode() for s, more in zip(streams, rest)]

    def end(self):
        self.process.kill()
        self.process.wait()


class Reports:
    """The JSON lines of one run."""

    def __init__(self, text, stderr=""):
        *self.intervals, self.summary = [json.loads(line) for line in text.splitlines()]
        self.stderr = stderr
        assert self.summary["type"] == "summary"


class Profiler(Child):
    """fiberprof, running, once it has said that it is attached."""

    def __init__(self, *args, under=(), **options):
        super().__init__([*under, FIBERPROF, *args], **options)
        said = ""
        while not (line := self.line(self.process.stderr)).startswith("fiberprof: attached to "):
            assert line, f"fiberprof ended before it attached: {said}"
            said += line

    def reports(self):
        """Waits for fiberprof to end by itself."""
        stdout, stderr = self.finish()
        assert self.process.returncode == 0, stderr
        return Reports(stdout, stderr)

    def stop(self):
        """Interrupts it, and returns what is left of standard output and standard error."""
        self.process.send_signal(signal.SIGINT)
        stdout, stderr = self.finish()
        assert self.process.returncode == 0, stderr
        return stdout, stderr

    def interrupt(self):
        return Reports(*self.stop())
