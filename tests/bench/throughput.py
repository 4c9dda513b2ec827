"""What each observer takes from each load."""

from children import Failure
from loads import LOADS
from observers import OBSERVERS
from phases import measure_load

METHOD = (
    "A pair is a phase with the observer between two half phases without it, in one process. "
    "Figures are 20% trimmed means over pairs, with 95% confidence intervals. "
    "*Reported* is fiberprof's `overhead_pct` for the same phases. "
    "*Own CPU* is its user-space process, as a share of a core; {placement}. "
    "The empty programs are on exact mode's probes and scheduler hooks; "
    "bpftrace sums run time per fiber on `run` and `stop` alone."
)
HEADER = (
    *("load", "observer", "pairs", "throughput", "lost, %", "reported, %"),
    *("ns per switch or request", "own CPU, %"),
)


def optional(value):
    return "" if value is None else f"{value:.2f}"


def cell_row(name, who, cell):
    about = OBSERVERS[who].about + (f" ({', '.join(cell.modes)})" if who == "auto" else "")
    return (
        *(name, about, len(cell.pairs), f"{cell.ratio.value:.3f}", f"{cell.lost_pct:.2f}"),
        *(optional(cell.reported_pct), f"{cell.cost_ns:.0f}", optional(cell.own_cpu_pct)),
    )


def load_row(name, cells):
    first, *rest = [pair.off for cell in cells.values() for pair in cell.pairs]
    off = sum(rest, first)
    rate = f"{off.units / off.seconds:,.0f}"
    return name, LOADS[name].about, LOADS[name].unit, rate, f"{off.cores:.2f}"


def judge_default_mode(page, name, cells):
    lost = cells["auto"].lost_pct
    what = f"default mode, throughput lost: {name}"
    page.target(what, "≤ 1%, and 2% ruled out", f"{lost:.2f}", lost.value <= 1 and lost.high < 2)
    if "trace" in cells:
        peer = cells["trace"].lost_pct
        measured = f"{lost.value:.2f} against {peer.value:.2f}"
        page.target(what, "less than runtime/trace", measured, lost.value < peer.value)


def judge_reported(page, name, mode, cell):
    lost, reported = cell.lost_pct.value, cell.reported_pct
    goal, slack = ("within 1 point", 1) if mode == "auto" else ("within a quarter", lost / 4)
    measured = f"{optional(reported) or 'null'} against {lost:.2f}"
    is_met = reported is not None and abs(reported - lost) <= slack
    page.target(f"reported against measured, {mode}: {name}", goal, measured, is_met)


def judge_exact_cost(page, name, cells):
    for peer, most in (("empty", 1.25), ("bpftrace", 1.15)):
        if peer in cells:
            ratio = cells["exact"].cost_ns.over(cells[peer].cost_ns)
            goal = f"≤ {most} × {OBSERVERS[peer].about}"
            is_met = 0 < ratio.value <= most
            page.target(f"exact mode, cost per switch: {name}", goal, f"{ratio:.2f}", is_met)


def judge(page, results):
    for name, cells in results.items():
        if "auto" in cells:
            judge_default_mode(page, name, cells)
    for mode in ("auto", "exact"):
        for name, cells in results.items():
            if mode in cells:
                judge_reported(page, name, mode, cells[mode])
    for name, cells in results.items():
        if "exact" in cells:
            judge_exact_cost(page, name, cells)


def run(page, options):
    results, failures = {}, []
    for name in options.load or LOADS:
        chosen = [who for who in options.observer or OBSERVERS if name in OBSERVERS[who].loads]
        try:
            cells = measure_load(name, chosen, options) if chosen else {}
        except Failure as failure:
            failures.append(f"{name}: {failure}")
            continue
        failures += [f"{name}, {who}: {c.failure}" for who, c in cells.items() if c.failure]
        if measured := {who: cell for who, cell in cells.items() if not cell.failure}:
            results[name] = measured

    header = ("load", "what", "counts each", "a second, unobserved", "cores used")
    note = "A load that used less than its CPUs was disturbed or underfed: distrust its rows."
    page.table("Loads", note, header, [load_row(name, cells) for name, cells in results.items()])
    placement = "it shares the load's CPUs" if options.share_cpu else "it runs on other CPUs"
    rows = [cell_row(name, *item) for name, cells in results.items() for item in cells.items()]
    page.table("Cost to the target", METHOD.format(placement=placement), HEADER, rows)
    judge(page, results)
    if failures or not results:
        raise Failure("; ".join(failures) or "none of those observers applies to those loads")
