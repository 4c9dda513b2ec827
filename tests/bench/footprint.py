"""fiberprof's own CPU and memory, with many fibers."""

import json
import time

from children import DEMO, PROGRAMS, Child, Fiberprof, load_cpus, other_cpus
from kernel import memory_mb
from page import progress

FLAT_GROWTH = 0.05
OWN_CPU_MAX_PCT, OWN_MAX_MB = 0.5, 40
OWN_SECONDS = 4
HEADER = ("fibers", "mode", "CPU, % of a core", "resident, MB", "maps, MB", "both over time, MB")
NOTE = "Memory is at its highest. Mapped BPF arrays count among the maps, and only there."


class Usage:
    """From now until the last look."""

    def __init__(self, fiberprof):
        self.fiberprof = fiberprof
        self.began_s, self.cpu_before_s = time.monotonic(), fiberprof.cpu_s()
        self.memory, self.totals_mb = [], []

    def look(self):
        used_s = self.fiberprof.cpu_s() - self.cpu_before_s
        self.cpu_pct = 100 * used_s / (time.monotonic() - self.began_s)
        self.memory.append(memory_mb(self.fiberprof.pid))
        self.totals_mb.append(sum(self.memory[-1]))

    def cells(self):
        resident_mb, maps_mb = max(self.memory, key=sum)
        history = " ".join(f"{total:.0f}" for total in self.totals_mb)
        return f"{self.cpu_pct:.2f}", f"{resident_mb:.1f}", f"{maps_mb:.1f}", history


def sleepers(page, options, what, command, mode):
    with Child(command, load_cpus(options)) as load:
        load.line("running")
        with Fiberprof(load.pid, mode, other_cpus(options)) as fiberprof:
            fiberprof.report()
            usage = Usage(fiberprof)
            for _ in range(max(1, round(OWN_SECONDS * options.scale))):
                fiberprof.report()
                usage.look()
            fiberprof.interrupt()
    most_mb = max(usage.totals_mb)
    if mode == "auto":
        page.target(
            f"fiberprof itself: {what}",
            f"≤ {OWN_CPU_MAX_PCT}% of a core, ≤ {OWN_MAX_MB} MB",
            f"{usage.cpu_pct:.2f}%, {most_mb:.0f} MB",
            usage.cpu_pct <= OWN_CPU_MAX_PCT and most_mb <= OWN_MAX_MB,
        )
    return what, mode, *usage.cells()


def miscounts(summary, counts):
    """Where the totals or the groups differ from the load's own counts."""
    rows = {row["name"]: row for row in summary["groups"]}
    checks = [
        (f"{name} {key}", rows.get(name, {}).get(key), count)
        for name, group in counts.items()
        for key, count in group.items()
    ]
    slices = sum(group["slices"] for group in counts.values())
    checks.insert(0, ("total slices", summary["totals"]["slices"], slices))
    return [f"{what} {seen} of {true}" for what, seen, true in checks if seen != true]


def crowd(page, options, what, commands):
    """Flat means that the second half of the commands adds next to no memory."""
    with Child([PROGRAMS / "crowd"], load_cpus(options)) as load:
        load.line("running")
        with Fiberprof(load.pid, "exact", other_cpus(options)) as fiberprof:
            usage = Usage(fiberprof)
            for command in commands:
                counts = json.loads(load.ask(command))
                usage.look()
            wrong = miscounts(fiberprof.summary(), counts)
    most_mb = max(usage.totals_mb)
    growth = most_mb / max(usage.totals_mb[: len(commands) // 2]) - 1
    page.target(
        f"fiberprof itself: {what}",
        f"≤ 250 MB, flat (within {FLAT_GROWTH:.0%})",
        f"{most_mb:.0f} MB, {growth:+.1%}",
        most_mb <= 250 and growth <= FLAT_GROWTH,
    )
    page.target(f"totals and groups: {what}", "exact", "; ".join(wrong[:3]) or "equal", not wrong)
    return what, "exact", *usage.cells()


def run_sleepers(page, options):
    go = [PROGRAMS / "goload", "sleepers", 10_000]
    demo = [DEMO, "--duration", 0, "--workers", 1, "--group", "sleeper:10000:0:sleep=1000000"]
    count = max(1, round(1_000_000 * options.scale))
    idle, busy = ([PROGRAMS / "goload", kind, count] for kind in ("idle", "pingpong"))
    rows = [
        sleepers(page, options, f"{count:,} idle goroutines", idle, "auto"),
        sleepers(page, options, f"{count:,} idle goroutines and 2 busy", busy, "auto"),
        sleepers(page, options, "10,000 dozing goroutines", go, "auto"),
        sleepers(page, options, "10,000 dozing demo fibers", demo, "exact"),
    ]
    page.table("fiberprof itself", f"A dozing fiber wakes once a second. {NOTE}", HEADER, rows)


def run_crowds(page, options):
    count = max(1, round(1_000_000 * options.scale))
    rows = [crowd(page, options, f"{count:,} live fibers", [f"live {count}", "wake"])]
    progress("crowds: short fibers")
    rows.append(crowd(page, options, f"{10 * count:,} short fibers", [f"short {count}"] * 10))
    page.table("fiberprof itself, with crowds of fibers", NOTE, HEADER, rows)
