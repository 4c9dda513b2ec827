"""A process that goes from idle to a million switches a second and back, under the default mode."""

import statistics

import loads
from children import Fiberprof, observer_cpus

BUDGET_PCT = 1
BUSY_INTERVALS = 2
IDLE_INTERVALS_MAX = 6
NOTE = (
    "The load `paced` starts just as an interval of 1 s does. "
    "*Lost* is its own count of slices, against its rate before and after the profile."
)


def unobserved_rates(load):
    load.tell("resume")
    rates = [load.during(0.25).rate for _ in range(5)]
    load.tell("pause")
    return rates


def take_step(load, fiberprof):
    """The rate and quality of each busy interval, and the quality of each idle one until exact."""
    busy, idle = [], []
    before = load.count()
    load.tell("resume")
    for _ in range(BUSY_INTERVALS):
        quality, after = fiberprof.report()["quality"], load.count()
        busy.append(((after - before).rate, quality))
        before = after
    load.tell("pause")
    while len(idle) < IDLE_INTERVALS_MAX and not (idle and is_exact(idle[-1])):
        idle.append(fiberprof.report()["quality"])
    return busy, idle


def is_exact(quality):
    return quality["effective_mode"] == "exact"


def cost_pct(quality):
    """As the budget counts it in an interval of a second: of at least a quarter of a core."""
    return 100 * quality["overhead_ns"] / max(quality["target_cpu_ns"], 0.25e9)


def reported(qualities):
    """The modes, and the highest cost."""
    costs = list(map(cost_pct, qualities))
    modes = ", ".join(sorted({quality["effective_mode"] for quality in qualities}))
    return modes, f"{max(costs):.2f}" if costs else "null"


def run(page, options):
    with loads.running("paced", options, 0) as load:
        rates = unobserved_rates(load)
        with Fiberprof(load.pid, "auto", observer_cpus(options)) as fiberprof:
            first = fiberprof.report()["quality"]
            steps = [take_step(load, fiberprof) for _ in range(options.pairs or 3)]
            fiberprof.interrupt()
        baseline = statistics.median(rates + unobserved_rates(load))

    rows, medians, qualities = [("idle before", "", *reported([first]))], [], [first]
    for number, intervals in enumerate(zip(*(busy for busy, _ in steps)), 1):
        lost = [100 * (1 - rate / baseline) for rate, _ in intervals]
        said = [quality for _, quality in intervals]
        rows.append((f"busy {number}", " ".join(f"{pct:.2f}" for pct in lost), *reported(said)))
        medians.append(statistics.median(lost))
        qualities += said
    after = [quality for _, idle in steps for quality in idle]
    rows.append(("idle after", "", *reported(after)))
    header = ("interval", "lost in each step, %", "mode", "most reported, %")
    page.table(f"From idle to {baseline:,.0f} switches a second and back", NOTE, header, rows)

    most_pct = max(map(cost_pct, qualities + after))
    page.target(
        "step from idle to busy, worst interval",
        f"≤ {BUDGET_PCT}%, as the median of the steps and as reported",
        f"{max(medians):.2f} measured, {most_pct:.2f} reported",
        max(*medians, most_pct) <= BUDGET_PCT,
    )
    ends = [str(len(idle)) if is_exact(idle[-1]) else "never" for _, idle in steps]
    measured = f"in interval {', '.join(ends)}"
    page.target("step from busy to idle", "exact again", measured, "never" not in ends)
