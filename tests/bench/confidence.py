"""Means with 95% confidence intervals."""

import math
import statistics
from dataclasses import dataclass

TRIMMED_SHARE = 0.2
STUDENT_T = {1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776}


def student_t(freedom):
    """The 97.5th percentile. Beyond the table, its series in 1/freedom is within 0.2%."""
    return (
        STUDENT_T.get(freedom) or 1.96 + 2.372 / freedom + 2.823 / freedom**2 + 2.556 / freedom**3
    )


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    def map(self, function):
        """`function` must be monotonic."""
        return Estimate(function(self.value), *sorted((function(self.low), function(self.high))))

    def __add__(self, other):
        """Of two independent estimates."""
        margin = math.hypot(self.high - self.low, other.high - other.low) / 2
        value = self.value + other.value
        return Estimate(value, value - margin, value + margin)

    def __format__(self, spec):
        if math.isinf(self.low) or math.isinf(self.high):
            return f"{self.value:{spec}} (no interval)"
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


def trimmed_mean(values, share=TRIMMED_SHARE):
    """Drops the highest and lowest fifth. The interval is Tukey and McLaughlin's."""
    ordered = sorted(values)
    cut = int(len(ordered) * share)
    kept = ordered[cut : len(ordered) - cut]
    middle = statistics.fmean(kept)
    if len(kept) < 2:
        return Estimate(middle, -math.inf, math.inf)
    winsorized = [kept[0]] * cut + kept + [kept[-1]] * cut
    squares = statistics.variance(winsorized) * (len(ordered) - 1)
    margin = student_t(len(kept) - 1) * math.sqrt(squares / (len(kept) * (len(kept) - 1)))
    return Estimate(middle, middle - margin, middle + margin)


def mean(values):
    """For costs that come in rare lumps, which trimming would hide."""
    return trimmed_mean(values, 0)
