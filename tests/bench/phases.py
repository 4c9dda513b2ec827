"""Alternating phases with and without an observer, in one process."""

import math
import random
import statistics
import time
from contextlib import ExitStack
from dataclasses import dataclass, field

import loads
from children import Failure
from estimates import trimmed_mean
from observers import OBSERVERS, SETTLE_S, Phase
from page import progress

PAIR_SLACK_S = 5
PAIRS_MIN = 5  # the fewest of which the trimmed mean drops any
# A noisier load gets more of the time.
EFFORT = {"http": 1.5, "paced": 0.4}
USUAL_EFFORT = 0.7


@dataclass
class Pair:
    off: loads.Stretch
    on: Phase

    @property
    def ratio(self):
        return self.on.stretch.rate / self.off.rate

    @property
    def cost_ns(self):
        """The CPU time that went to the observer, for each switch or request."""
        return (1 - self.ratio) * self.on.stretch.cpu_s * 1e9 / self.on.stretch.units


@dataclass
class Cell:
    pairs: list = field(default_factory=list)
    failure: Failure | None = None

    @property
    def ratio(self):
        return trimmed_mean(math.log(pair.ratio) for pair in self.pairs).map(math.exp)

    @property
    def lost_pct(self):
        return self.ratio.map(lambda ratio: 100 * (1 - ratio))

    @property
    def cost_ns(self):
        return trimmed_mean(pair.cost_ns for pair in self.pairs)

    @property
    def reported_pct(self):
        reported = [pair.on.reported_pct for pair in self.pairs]
        return None if None in reported else statistics.fmean(reported)

    @property
    def own_cpu_pct(self):
        used = [pair.on.own_cpu_s for pair in self.pairs]
        seconds = sum(pair.on.stretch.seconds for pair in self.pairs)
        return None if None in used else 100 * sum(used) / seconds

    @property
    def modes(self):
        return sorted({mode for pair in self.pairs for mode in pair.on.modes})


def measure_pair(load, observer, phase_s):
    """Half of the off phase on each side: a steady drift cancels, and pairs share no data."""
    before = load.during(phase_s / 2)
    on = observer.watch(phase_s)
    time.sleep(SETTLE_S)
    return Pair(before + load.during(phase_s / 2), on)


def pairs_for(name, who):
    return max(PAIRS_MIN, round(OBSERVERS[who].pairs * EFFORT.get(name, USUAL_EFFORT)))


def measure_load(name, observer_names, options):
    """A cell for each observer. Their turns are shuffled, so that all meet the same drift."""
    phase_s = {who: options.phase or OBSERVERS[who].phase_s for who in observer_names}
    turns = [who for who in observer_names for _ in range(options.pairs or pairs_for(name, who))]
    random.shuffle(turns)
    cells = {who: Cell() for who in observer_names}
    observers = {}
    at_most_s = sum(2 * phase_s[who] + PAIR_SLACK_S for who in turns)

    progress(f"{name}: {len(turns)} pairs")
    with loads.running(name, options, at_most_s) as load, ExitStack() as stack:
        for who in turns:
            if cells[who].failure:
                continue
            try:
                if who not in observers:
                    observers[who] = OBSERVERS[who].observer(who, load, options, stack)
                pair = measure_pair(load, observers[who], phase_s[who])
                detail = (
                    f"{name} {who}: ratio {pair.ratio:.4f}; off {pair.off}; on {pair.on.stretch}"
                )
            except Failure as failure:
                cells[who].failure = failure
                continue
            cells[who].pairs.append(pair)
            if options.verbose:
                progress(detail)
    return cells
