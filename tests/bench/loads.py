"""The programs to be observed, and how fast they are going."""

import json
import mmap
import tempfile
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from children import DEMO, PROGRAMS, Child, Failure, load_cpus, other_cpus

WARM_UP_S = 0.3
CONNECTIONS = 64


@dataclass(frozen=True)
class Kind:
    runtime: str
    command: tuple
    unit: str = "switch"
    has_workers: bool = True  # else it uses one CPU, whatever --workers says
    connections: int = CONNECTIONS


def demo(group):
    return (DEMO, "--duration", 0, "--group", group)


def java(*main, class_path=PROGRAMS / "java"):
    """With the collector that a server would have, which one CPU alone would not get."""
    flags = ("-Xmx256m", "-XX:+UseG1GC", "-XX:-UsePerfData")
    repository = f"-XX:FlightRecorderOptions:repository={PROGRAMS / 'recordings'}"
    return (PROGRAMS / "jdk" / "bin" / "java", *flags, repository, "-cp", class_path, *main)


CATS_PATH = f"{PROGRAMS}/java:{PROGRAMS}/cats:{PROGRAMS}/cats-effect/*"

# docs/benchmark.md says what each does.
LOADS = {
    "pingpong": Kind("go", (PROGRAMS / "goload", "pingpong")),
    "http": Kind("go", (PROGRAMS / "goload", "http"), "request"),
    "http-light": Kind("go", (PROGRAMS / "goload", "http"), "request", connections=1),
    "tokio-pingpong": Kind("tokio", (PROGRAMS / "tokio-busy", "pingpong")),
    "tokio-work": Kind("tokio", (PROGRAMS / "tokio-busy", "work")),
    "jvm-pingpong": Kind("jvm", java("JvmLoad", "pingpong")),
    "jvm-work": Kind("jvm", java("JvmLoad", "work")),
    "cats-work": Kind("cats", java("CatsLoad", class_path=CATS_PATH)),
    "crystal": Kind("crystal", (PROGRAMS / "crystal-pingpong",), has_workers=False),
    "dart": Kind("dart", (PROGRAMS / "dart-pingpong",), "message"),
    "demo": Kind("usdt", demo("short:64:10:yield")),
    "demo-tiny": Kind("usdt", demo("tiny:64:0:yield")),
    "relay": Kind("usdt", (PROGRAMS / "workers", "relay"), has_workers=False),
    "paced": Kind("usdt", (PROGRAMS / "workers", "paced"), has_workers=False),
}


@dataclass(frozen=True)
class Stretch:
    """A load's counters, or their growth between two times."""

    seconds: float
    work: int
    units: int
    cpu_s: float

    def __add__(self, other):
        return Stretch(*(a + b for a, b in zip(vars(self).values(), vars(other).values())))

    def __sub__(self, other):
        return Stretch(*(a - b for a, b in zip(vars(self).values(), vars(other).values())))

    @property
    def cores(self):
        return self.cpu_s / self.seconds

    @property
    def rate(self):
        if self.work <= 0:
            raise Failure("the load did no work for a while")
        return self.work / self.seconds


class Load(Child):
    def __init__(self, command, cpus, env=None):
        super().__init__(command, cpus, env)
        self.urls = self.first_line("running").split()[1:]

    def count(self):
        counts = json.loads(self.ask("count"))
        # The demo's slices last a set time, so what they lose shows in the work that they did.
        work = sum(counts.get("work", {}).values()) or counts["slices"]
        return Stretch(counts["time_ns"] / 1e9, work, counts["slices"], self.cpu_s())

    def during(self, seconds):
        before = self.count()
        time.sleep(seconds)
        return self.count() - before


class GoLoad(Load):
    def __init__(self, command, cpus):
        with tempfile.NamedTemporaryFile() as file:
            file.truncate(8)
            self.progress = memoryview(mmap.mmap(file.fileno(), 8)).cast("Q")
            super().__init__(command, cpus, {"GOLOAD_PROGRESS": file.name})

    def count(self):
        if self.process.poll() is not None:
            raise self.ended()
        done = self.progress[0]
        return Stretch(time.monotonic(), done, done, self.cpu_s())


def wrk(url, options, at_most_s, connections=CONNECTIONS):
    limits = ["--threads=1", f"--connections={connections}", f"--duration={int(at_most_s) + 10}s"]
    return Child(["wrk", *limits, url], other_cpus(options))


@contextmanager
def running(name, options, at_most_s):
    kind = LOADS[name]
    cpus = load_cpus(options) if kind.has_workers else load_cpus(options)[-1:]
    workers = ("--workers", len(cpus)) if kind.command[0] == DEMO else ()
    with ExitStack() as stack:
        start = GoLoad if kind.runtime == "go" else Load
        load = stack.enter_context(start([*kind.command, *workers], cpus))
        for url in load.urls:
            stack.enter_context(wrk(url, options, at_most_s, kind.connections))
        time.sleep(WARM_UP_S)
        yield load
