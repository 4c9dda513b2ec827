"""Robust means with 95% confidence intervals."""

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

    def over(self, other):
        """The ratio of two independent estimates. Unbounded if the divisor could be zero."""
        ratio = self.value / other.value
        if other.low <= 0:
            return Estimate(ratio, -math.inf, math.inf)
        margin = math.hypot(self.high - self.low, ratio * (other.high - other.low)) / 2
        return Estimate(ratio, ratio - margin / other.value, ratio + margin / other.value)

    def __format__(self, spec):
        if math.isinf(self.low) or math.isinf(self.high):
            return f"{self.value:{spec}} (no interval)"
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


def trimmed_mean(values):
    """Drops the highest and lowest fifth. The interval is Tukey and McLaughlin's."""
    ordered = sorted(values)
    cut = int(len(ordered) * TRIMMED_SHARE)
    kept = ordered[cut : len(ordered) - cut]
    mean = statistics.fmean(kept)
    if len(kept) < 2:
        return Estimate(mean, -math.inf, math.inf)
    winsorized = [kept[0]] * cut + kept + [kept[-1]] * cut
    squares = statistics.variance(winsorized) * (len(ordered) - 1)
    margin = student_t(len(kept) - 1) * math.sqrt(squares / (len(kept) * (len(kept) - 1)))
    return Estimate(mean, mean - margin, mean + margin)
