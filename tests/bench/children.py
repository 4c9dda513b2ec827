"""The processes that the benchmark starts, and the CPUs that they run on."""

import json
import os
import queue
import shutil
import signal
import subprocess
import threading
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("FIBERPROF_BUILD", ROOT / "build"))
FIBERPROF = BUILD / "fiberprof"
DEMO = BUILD / "fiberprof-demo"
PROGRAMS = BUILD / "bench"
CPUS = sorted(os.sched_getaffinity(0))
TIMEOUT_S = 60


class Failure(Exception):
    """Something could not be measured."""


def load_cpus(options):
    return CPUS[-options.workers :]


def other_cpus(options):
    return CPUS[: -options.workers] or CPUS


def observer_cpus(options):
    return load_cpus(options) if options.share_cpu else other_cpus(options)


def cpu_s(pid):
    # The id that clock_getcpuclockid gives. It is finer than /proc/PID/stat.
    return time.clock_gettime(~pid << 3 | 2)


class Child:
    """A process whose output is drained all the time, so that it never waits for us."""

    def __init__(self, command, cpus, env=None):
        command = [str(arg) for arg in command]
        if not shutil.which(command[0]):
            raise Failure(f"{command[0]} is missing; run scripts/check and make bench-programs")
        self.name = Path(command[0]).name
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        own_cpus = os.sched_getaffinity(0)
        # Inherited, so that a runtime sees it before it counts CPUs and starts threads.
        os.sched_setaffinity(0, cpus)
        try:
            self.launched_s = time.monotonic()
            self.process = subprocess.Popen(command, env=env, text=True, errors="replace", **pipes)
        finally:
            os.sched_setaffinity(0, own_cpus)
        self.pid = self.process.pid
        self.stdout = self._drain(self.process.stdout)
        self.stderr = self._drain(self.process.stderr)

    @staticmethod
    def _drain(stream):
        lines = queue.SimpleQueue()

        def copy():
            with stream:
                for line in stream:
                    lines.put(line)
            lines.put("")

        threading.Thread(target=copy, daemon=True).start()
        return lines

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.process.stdin.close()

    def _next(self, stream):
        try:
            line = stream.get(timeout=TIMEOUT_S)
        except queue.Empty:
            raise Failure(f"{self.name} printed nothing for {TIMEOUT_S} s") from None
        if not line:
            stream.put("")
        return line

    def rest(self, stream):
        return list(iter(lambda: self._next(stream), ""))

    def ended(self, said=()):
        words = " ".join(line.strip() for line in [*said, *self.rest(self.stderr)][-3:])
        return Failure(f"{self.name} ended with status {self.process.wait()}: {words}")

    def line(self, containing="", stream=None):
        """The next line of standard output, or of `stream`, that has those words."""
        skipped = []
        while line := self._next(stream or self.stdout):
            if containing in line:
                return line
            skipped.append(line)
        raise self.ended(skipped)

    def first_line(self, containing, stream=None):
        """For constructors, where no `with` is there yet to end the process."""
        try:
            return self.line(containing, stream)
        except BaseException:
            self.__exit__()
            raise

    def tell(self, line):
        try:
            os.write(self.process.stdin.fileno(), f"{line}\n".encode())
        except BrokenPipeError:
            raise self.ended() from None

    def ask(self, line):
        self.tell(line)
        return self.line()

    def cpu_s(self):
        return cpu_s(self.pid)

    def interrupt(self):
        """Sends Ctrl-C, and returns the seconds until the process had gone."""
        began_s = time.monotonic()
        self.process.send_signal(signal.SIGINT)
        # A wait with a timeout polls, which would blur the time.
        watchdog = threading.Timer(TIMEOUT_S, self.process.kill)
        watchdog.start()
        try:
            if self.process.wait() != 0:
                raise self.ended()
        finally:
            watchdog.cancel()
        return time.monotonic() - began_s


class Fiberprof(Child):
    """fiberprof, once it has said that it is attached."""

    def __init__(self, pid, mode, cpus, interval_s=1, flags=()):
        options = ["--mode", mode, "--format", "json", "-i", f"{round(interval_s * 1000)}ms"]
        super().__init__([FIBERPROF, "-p", pid, *options, *flags], cpus)
        self.greeting = self.first_line("fiberprof: attached to ", self.stderr)
        self.attach_s = time.monotonic() - self.launched_s

    def cpu_s(self):
        """With its guard's."""
        lists = Path(f"/proc/{self.pid}/task").glob("*/children")
        guards = [int(pid) for path in lists for pid in path.read_text().split()]
        return sum(map(cpu_s, [self.pid, *guards]))

    def report(self):
        return json.loads(self.line())

    def summary(self):
        self.interrupt()
        return json.loads(self.line('"summary"'))
