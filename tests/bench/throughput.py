"""What each observer takes from each load, by the method of twins."""

import statistics

import twins
from children import Failure
from loads import LOADS
from neighbours import TIMER_HZ
from observers import OBSERVERS
from page import progress

LOST_MAX_PCT, RULED_OUT_PCT = 0.7, 1
SECONDS, EXACT_SECONDS = 30, 2
SETTING_UP_MAX_S = 60
USUAL_LOADS = ("pingpong", "http", "tokio-work", "jvm-work", "cats-work", "crystal", "dart", "demo")
USUAL_OBSERVERS = ("none", "auto", "trace", "pprof", "jfr", "perf")
EXACT_OBSERVERS = ("exact", "trace", "bpftrace")
BUSY = ("saturated", "half")
METHOD = (
    "Two copies of the load take turns of 20 ms on one CPU, and one is watched. "
    "Figures are means over batches of turns, with 95% confidence intervals. "
    "*More CPU* is CPU time for the same work. "
    "*Reported* is fiberprof's `overhead_pct`."
)
TIMERS = (
    " fiberprof's timer interrupts both twins, so *with timers* adds that cost from its own table, "
    "scaled to the row's rate of samples. "
    "*Own CPU* is fiberprof's processes, as a share of a core."
)


def observers_for(name, chosen):
    for who in chosen:
        plan = OBSERVERS[who]
        if plan.is_missing:
            progress(f"{name}: skipping {plan.about}, since {plan.program} is not installed")
        elif LOADS[name].runtime in plan.runtimes or not plan.runtimes:
            yield who


def comparisons(chosen, busy, seconds, options, failures):
    for name in options.load or USUAL_LOADS:
        cells = [(how, who) for who in observers_for(name, chosen) for how in busy]
        if not cells:
            continue
        try:
            with twins.started(
                name, options, len(cells) * (3 * seconds + SETTING_UP_MAX_S)
            ) as pair:
                for how, who in cells:
                    result = twins.compare(pair, who, seconds, how == "saturated", options)
                    progress(f"{name}, {how}, {who}: lost {result.lost_pct:.2f}%")
                    yield name, how, who, result
        except Failure as failure:
            failures.append(f"{name}: {failure}")


def reported_pct(result):
    costs = [quality["overhead_pct"] for quality in result.qualities]
    return statistics.fmean(costs) if costs and None not in costs else None


def sample_hz(result):
    return statistics.fmean([quality["sample_hz"] or 0 for quality in result.qualities] or [0])


def optional(value, spec=".2f"):
    return "" if value is None else f"{value:{spec}}"


def judge(page, what, lost, reported):
    what += ", timers included" if page.timers else ", without timers"
    is_cheap = lost.value <= LOST_MAX_PCT and lost.high < RULED_OUT_PCT
    page.target(what, f"≤ {LOST_MAX_PCT}%, and {RULED_OUT_PCT}% ruled out", f"{lost:.2f}", is_cheap)
    if reported is not None:
        measured = f"{lost:.2f} against {reported:.2f}"
        page.target(what, "not clearly more than reported", measured, lost.low <= reported)


def run(page, options):
    rows, failures = [], []
    chosen, seconds = options.observer or USUAL_OBSERVERS, options.seconds or SECONDS
    for name, how, who, result in comparisons(
        chosen, options.busy or BUSY, seconds, options, failures
    ):
        ours = ("",) * 5
        if result.own_mbs:
            hz = sample_hz(result)
            timers = page.timers and page.timers.map(lambda pct, hz=hz: pct * hz / TIMER_HZ)
            whole = timers and result.lost_pct + timers
            own_pct = 100 * result.own_cpu_s / result.seconds
            figures = (whole, reported_pct(result), own_pct)
            ours = (f"{hz:.0f}", *map(optional, figures), f"{max(result.own_mbs):.0f}")
            if who == "auto":
                judge(page, f"lost: {name}, {how}", whole or result.lost_pct, reported_pct(result))
        losses = (f"{result.lost_pct:.2f}", f"{result.more_cpu_pct:.2f}")
        rows.append((name, how, OBSERVERS[who].about, *losses, *ours))
    header = (
        *("load", "CPU", "observer", "lost, %", "more CPU, %"),
        *("Hz", "with timers, %", "reported, %", "own CPU, %", "own MB"),
    )
    page.table("Cost to the target", f"{METHOD}{TIMERS} {seconds:g} s a row.", header, rows)
    if failures or not rows:
        raise Failure("; ".join(failures) or "none of those observers applies to those loads")


def run_exact(page, options):
    """These costs are so large that a few seconds show them."""
    rows, failures = [], []
    chosen = [who for who in EXACT_OBSERVERS if who in (options.observer or [who])]
    for name, _, who, result in comparisons(chosen, BUSY[:1], EXACT_SECONDS, options, failures):
        alone, unit = result.unwatched, LOADS[name].unit
        cost_ns = result.more_cpu_pct.value / 100 * alone.cpu_s * 1e9 / alone.units
        rate, cost = f"{alone.units / alone.seconds:,.0f}", f"{cost_ns:,.0f} a {unit}"
        figures = (f"{result.lost_pct:.1f}", optional(reported_pct(result), ".1f"), cost)
        rows.append((name, rate, OBSERVERS[who].about, *figures))
    header = ("load", "a second, unwatched", "observer", "lost, %", "reported, %", "ns")
    page.table("Seeing every switch", METHOD, header, rows)
    if failures:
        raise Failure("; ".join(failures))
