"""What must hold of every report, whatever the runtime, the mode and the schedule."""

SUMMED = (
    *("run_ns", "cpu_ns", "offcpu_ns", "blocked_ns", "preempted_ns", "throttled_ns", "gaps"),
    *("slices", "queued_ns", "parked_ns", "preemptions", "steals", "migrations"),
)


def numbers_in(value):
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from numbers_in(part)
    elif isinstance(value, int | float):
        yield value


def assert_is_sum(whole, parts, row):
    """An estimate that is too loose is null, and the sum that it is a part of may not be."""
    if whole is not None and None in parts:
        assert sum(part or 0 for part in parts) <= whole, row
    elif whole is not None:
        assert sum(parts) == whole, row


def assert_bounds_hold_the_figures(row):
    for key, (low, high) in row["bounds"].items():
        outer, _, cause = key.partition(".")
        value = (row[outer] or {}).get(cause) if cause else row[outer]
        assert low <= high, (key, row)
        assert value is None or high / 2 <= value <= 2 * low and low <= value <= high, (key, row)


def assert_row_adds_up(row):
    assert_bounds_hold_the_figures(row)
    assert_is_sum(row["run_ns"], [row["cpu_ns"], row["offcpu_ns"]], row)
    causes = ("blocked_ns", "preempted_ns", "throttled_ns")
    assert_is_sum(row["offcpu_ns"], [row[cause] for cause in causes], row)
    if row.get("parked_by"):
        assert_is_sum(row["parked_ns"], list(row["parked_by"].values()), row)
    lengths = [row.get(f"slice_{which}_ns") for which in ("p50", "p99", "max")]
    assert None in lengths or lengths == sorted(lengths), row


def assert_report_holds(report):
    wall_ns = report["duration_ns"]
    assert min(numbers_in(report)) >= 0
    for row in [report["totals"], *report["groups"], *report["fibers"], *report["workers"]]:
        assert_row_adds_up(row)
    for fiber in report["fibers"]:
        assert sum(fiber[f"{part}_ns"] or 0 for part in ("run", "queued", "parked")) <= wall_ns
    for worker in report["workers"]:
        assert sum(worker[f"{part}_ns"] or 0 for part in ("run", "scheduler", "idle")) <= wall_ns
    assert (report["totals"]["run_ns"] or 0) <= wall_ns * len(report["workers"])
    for key in SUMMED:
        parts = [group[key] for group in report["groups"]]
        # Totals can be the runtime's own counts where groups are estimates.
        if parts and None not in parts and key not in report["quality"]["estimated"]:
            assert report["totals"][key] == sum(parts), key
        if report["totals"][key] is not None:
            assert max((part or 0 for part in parts), default=0) <= report["totals"][key], key
    if report["totals"]["queued_ns"] is not None:
        caused_ns = sum(group["delay_caused_ns"] or 0 for group in report["groups"])
        assert caused_ns <= report["totals"]["queued_ns"]


def assert_reports_hold(reports):
    """Of a run with --top 0."""
    summary = reports.summary
    for report in [*reports.intervals, summary]:
        assert_report_holds(report)
    assert sum(each["duration_ns"] for each in reports.intervals) == summary["duration_ns"]
    # A summary's estimates are made afresh.
    counted = [key for key in SUMMED if key not in summary["quality"]["estimated"]]
    for key in counted:
        parts = [each["totals"][key] for each in reports.intervals]
        if None not in parts and summary["totals"][key] is not None:
            assert sum(parts) == summary["totals"][key], key
    for group in summary["groups"]:
        rows = [
            g for each in reports.intervals for g in each["groups"] if g["name"] == group["name"]
        ]
        for key in counted:
            parts = [row[key] for row in rows]
            if None not in parts and group[key] is not None:
                assert sum(parts) == group[key], (group["name"], key)


def assert_few_clamps(summary):
    """Clamps force the sums above to hold, so in exact mode they must have had little to do.

    Two CPUs can reach a fiber in the other order than they read the clock. That is rare, but on a
    crowded machine the slower one may have been preempted for tens of milliseconds.
    """
    quality = summary["quality"]
    assert quality["effective_mode"] == "exact"
    assert quality["clamps"] <= 10 + quality["probe_hits"] / 200, quality
    assert quality["clamped_ns"] <= 100e6 + summary["duration_ns"] / 20, quality
