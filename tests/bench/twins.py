"""Two copies of a load take short turns on one CPU, so that both meet the same drift of its speed.

One is watched. They swap roles, which cancels any lasting difference between the two processes.
"""

import math
import os
import random
import signal
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

import loads
from children import load_cpus
from confidence import mean
from observers import OBSERVERS

TURN_S = 0.02
BATCH_S = 0.48
STINT_MAX_S = 10


class Twin:
    """A load that is stopped except in its turns."""

    def __init__(self, load):
        self.load, self.ran_s = load, 0
        self.pause()

    def pause(self):
        os.kill(self.load.pid, signal.SIGSTOP)
        news = os.waitid(os.P_PID, self.load.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        if news.si_code != os.CLD_STOPPED:
            raise self.load.ended()

    def run_during(self, function, *args):
        began_s = time.monotonic()
        os.kill(self.load.pid, signal.SIGCONT)
        try:
            return function(*args)
        finally:
            self.pause()
            self.ran_s += time.monotonic() - began_s

    def count(self):
        """With the time that it has had, in place of the clock's."""
        counts = self.run_during(self.load.count)
        return loads.Stretch(self.ran_s, counts.work, counts.units, self.load.cpu_s())


@contextmanager
def started(name, options, at_most_s):
    with ExitStack() as stack:
        yield [Twin(stack.enter_context(loads.running(name, options, at_most_s))) for _ in range(2)]


@contextmanager
def in_their_place(options):
    """On the twins' CPU, which then never halts between turns, and ahead of everything on it."""
    own_cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, load_cpus(options)[-1:])
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    try:
        yield
    finally:
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
        os.sched_setaffinity(0, own_cpus)


def take_turns(twins, seconds, idle_s):
    for _ in range(max(1, round(seconds / (2 * (TURN_S + idle_s))))):
        for twin in random.sample(twins, 2):
            twin.run_during(time.sleep, TURN_S)
            if idle_s:
                time.sleep(idle_s)


@dataclass
class Comparison:
    # For each twin, the batches in which it was watched: its counts, and the other's.
    batches: tuple = field(default_factory=lambda: ([], []))
    qualities: list = field(default_factory=list)
    own_mbs: list = field(default_factory=list)
    own_cpu_s: float = 0
    seconds: float = 0

    def ratio(self, figure):
        """Of the watched twin's figure to the other's."""
        first, second = (
            mean(math.log(figure(watched) / figure(other)) for watched, other in batches)
            for batches in self.batches
        )
        return (first + second).map(lambda logarithm: math.exp(logarithm / 2))

    @property
    def lost_pct(self):
        return self.ratio(lambda counts: counts.rate).map(lambda ratio: 100 * (1 - ratio))

    @property
    def more_cpu_pct(self):
        cost = self.ratio(lambda counts: counts.cores / counts.rate)
        return cost.map(lambda ratio: 100 * (ratio - 1))

    @property
    def unwatched(self):
        first, *rest = [other for batches in self.batches for _, other in batches]
        return sum(rest, first)


def run_batches(pair, count, idle_s):
    before = [twin.count() for twin in pair]
    for _ in range(count):
        take_turns(pair, BATCH_S, idle_s)
        after = [twin.count() for twin in pair]
        yield [now - then for now, then in zip(after, before)]
        before = after


def run_stint(comparison, twins, role, observer, batch_count, idle_s, options):
    pair = [twins[role], twins[1 - role]]
    pair[0].run_during(observer.start)
    with in_their_place(options):
        take_turns(pair, observer.settle_s, idle_s)
        first_look, began_s = observer.look(), time.monotonic()
        comparison.batches[role].extend(run_batches(pair, batch_count, idle_s))
    comparison.seconds += time.monotonic() - began_s
    if first_look:
        cpu_s, own_mb, qualities = observer.look()
        comparison.own_cpu_s += cpu_s - first_look[0]
        comparison.own_mbs.append(own_mb)
        comparison.qualities += qualities
    pair[0].run_during(observer.stop)


def compare(twins, who, seconds, is_saturated, options):
    """Roles go A B B A, so that a steady drift between the twins cancels too."""
    comparison = Comparison()
    stint_count = 2 * math.ceil(seconds / STINT_MAX_S / 2)
    batch_count = max(2, round(seconds / stint_count / BATCH_S))
    idle_s = 0 if is_saturated else TURN_S
    for stint in range(stint_count):
        role = (0, 1, 1, 0)[stint % 4]
        with ExitStack() as stack:
            observer = OBSERVERS[who].observer(who, twins[role].load, options, stack)
            run_stint(comparison, twins, role, observer, batch_count, idle_s, options)
    return comparison
