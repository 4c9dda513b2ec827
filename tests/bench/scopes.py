"""What scopes cost a program, alone and while they are sampled."""

import re
import sys

from children import FIBERPROF, PROGRAMS, ROOT, Child, Failure, load_cpus, observer_cpus
from confidence import trimmed_mean

sys.path.append(str(ROOT / "tests" / "e2e" / "support"))

import dart_builds  # noqa: E402

PHASE_S = 0.1
WORK_STEPS = 2000


def dart_program(is_kept):
    source = ROOT / "tests" / "targets" / "dart" / "scopes" / "speed.dart"
    switch = f"-Dfiberprof.scopes={str(is_kept).lower()}"
    return dart_builds.build(source, switch, imports=(ROOT / "sdk" / "dart" / "lib",))


def pair_cost_ns(programs, options):
    cpus = load_cpus(options)
    with Child([programs[0]], cpus) as kept, Child([programs[1]], cpus) as stripped:
        return trimmed_mean(
            float(kept.ask(PHASE_S)) - float(stripped.ask(PHASE_S))
            for _ in range(options.pairs or 10)
        )


def while_sampled(target, rate_hz, options):
    """The slowdown in percent, the rate achieved, and the cost that fiberprof gave."""
    before = float(target.ask(PHASE_S))
    command = [FIBERPROF, "profile", "--scopes", "-p", target.pid, "-F", rate_hz]
    with Child(command, observer_cpus(options)) as profiler:
        profiler.line("attached to", profiler.stderr)
        during = float(target.ask(2 * PHASE_S))
        profiler.interrupt()
        said = "".join(profiler.rest(profiler.stdout))
    alone = (before + float(target.ask(PHASE_S))) / 2
    figures = re.search(r"at (\d+) Hz\nCost to the target: up to ~([\d.]+)%", said)
    if not figures:
        raise Failure(f"no rate and cost in: {said}")
    return 100 * (1 - alone / during), float(figures[1]), float(figures[2])


def run(page, options):
    rows = []
    for language, goal_ns, programs in (
        ("C", 10, (PROGRAMS / "scopes", PROGRAMS / "scopes-disabled")),
        ("Dart, AOT", 25, (dart_program(True), dart_program(False))),
    ):
        cost = pair_cost_ns(programs, options)
        rows.append((language, f"{cost:.1f}"))
        page.target(f"a scope in {language}", f"≤ {goal_ns} ns", rows[-1][1], cost.value <= goal_ns)
    note = "A loop around an empty call, less the same loop with scopes switched off."
    page.table("Scopes, with no profiler", note, ("language", "ns per enter and leave"), rows)

    rows = []
    with Child([PROGRAMS / "scopes", WORK_STEPS], load_cpus(options)) as target:
        scope_ns = float(target.ask(PHASE_S))
        for rate_hz in (499, 100_000, 1_000_000):
            runs = [while_sampled(target, rate_hz, options) for _ in range(options.pairs or 10)]
            lost, achieved, reported = (trimmed_mean(column) for column in zip(*runs))
            rows.append(
                (f"{rate_hz:,}", f"{achieved.value:,.0f}", f"{lost:.1f}", f"{reported.value:.2f}")
            )
    header = ("-F", "rate achieved", "throughput lost, %", "reported limit, %")
    page.table("Scopes, sampled", f"One thread, in scopes of {scope_ns:.0f} ns.", header, rows)
    page.target("scopes at -F 1000000", "≥ 900,000 a second", rows[-1][1], achieved.value >= 900e3)
