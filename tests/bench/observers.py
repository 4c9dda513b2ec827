"""What watches a load. The load must be running while an observer starts or stops."""

import shutil
import signal
import tempfile
from dataclasses import dataclass

from children import Child, Failure, Fiberprof, observer_cpus
from kernel import memory_mb

# The timer's line is printed only once all probes are attached.
BPFTRACE_SCRIPT = """
usdt:PATH:fiberprof:run { @since[tid] = nsecs; }
usdt:PATH:fiberprof:stop {
    $since = @since[tid];
    if ($since) { @run_ns[arg0] = sum(nsecs - $since); }
}
interval:ms:50 /!@said/ { @said = 1; printf("measuring\\n"); }
"""


class Observer:
    """The control, which does nothing. Each instance watches one load once."""

    settle_s = 0.2

    def __init__(self, name, load, options, stack):
        self.name, self.load, self.cpus, self.stack = name, load, observer_cpus(options), stack

    def start(self):
        pass

    def look(self):
        """Its CPU seconds so far, its MB, and the costs that it reported since the last look."""
        return None

    def stop(self):
        pass


class Ours(Observer):
    settle_s = 1.1  # The first report has the cost of attaching.

    def start(self):
        self.child = self.stack.enter_context(Fiberprof(self.load.pid, self.name, self.cpus))

    def look(self):
        qualities = []
        while not self.child.stdout.empty():
            qualities.append(self.child.report()["quality"])
        return self.child.cpu_s(), sum(memory_mb(self.child.pid)), qualities

    def stop(self):
        self.child.interrupt()


class InsideGo(Observer):
    def start(self):
        self.load.ask(f"start {self.name}")

    def stop(self):
        self.load.ask(f"stop {self.name}")


class FlightRecorder(Observer):
    """JFR with the JDK's own settings for profiling. It has no event for a slice."""

    settle_s = 3  # The first recording rewrites classes, which must then be compiled again.

    def start(self):
        self.load.ask("start profile")

    def stop(self):
        if self.load.ask("stop").strip() != "recorded":
            raise Failure("JFR recorded nothing")


class Perf(Observer):
    settle_s = 1  # It does not say when it is ready.

    def start(self):
        folder = self.stack.enter_context(tempfile.TemporaryDirectory())
        lean = ("--no-buildid", "--no-buildid-cache", "--no-bpf-event")
        command = ["perf", "record", "-F", 499, "-g", *lean, "-o", f"{folder}/data"]
        self.child = self.stack.enter_context(Child([*command, "-p", self.load.pid], self.cpus))

    def stop(self):
        self.child.process.send_signal(signal.SIGINT)
        self.child.line("Captured and wrote", self.child.stderr)


class Bpftrace(Observer):
    def start(self):
        script = BPFTRACE_SCRIPT.replace("PATH", self.load.process.args[0])
        command = ["bpftrace", "-B", "line", "-p", self.load.pid, "-e", script]
        self.child = self.stack.enter_context(Child(command, self.cpus))
        self.child.line("measuring")

    def stop(self):
        self.child.interrupt()
        if not any(line.startswith("@run_ns[") for line in self.child.rest(self.child.stdout)):
            raise Failure("bpftrace summed nothing")


@dataclass(frozen=True)
class Plan:
    about: str
    observer: type
    runtimes: tuple = ()  # all, if empty
    program: str | None = None

    @property
    def is_missing(self):
        return self.program and not shutil.which(self.program)


OBSERVERS = {
    "none": Plan("nothing (control)", Observer),
    "sample": Plan("fiberprof sample", Ours),
    "auto": Plan("fiberprof auto", Ours),
    "exact": Plan("fiberprof exact", Ours),
    "trace": Plan("runtime/trace", InsideGo, ("go",)),
    "pprof": Plan("Go's CPU profiler", InsideGo, ("go",)),
    "jfr": Plan("JFR, profile settings", FlightRecorder, ("jvm", "cats")),
    "perf": Plan("perf record -F 499 -g", Perf, program="perf"),
    "bpftrace": Plan("bpftrace", Bpftrace, ("usdt",), "bpftrace"),
}
