"""Random schedules through the real probes, with events missing and bursts cut anywhere."""

import os

import pytest
from c_targets import build
from invariants import assert_few_clamps, assert_reports_hold

SEEDS = range(int(os.environ.get("FIBERPROF_SEEDS", 2)))
WAYS = {
    "exact": ("exact",),
    "bursts": ("auto", "--budget", 1),
    "changing": ("auto", "--budget", 12),
    "sample": ("sample",),
}


@pytest.fixture(scope="module")
def chaos(tmp_path_factory):
    return build(tmp_path_factory.mktemp("chaos") / "chaos", "chaos.c", "-pthread")


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("missing_pct", [0, 20])
@pytest.mark.parametrize("way", WAYS)
def test_times_add_up_and_never_exceed_the_wall_clock(start, attach, chaos, way, missing_pct, seed):
    target = start(chaos, seed, missing_pct)
    assert target.line() == "running\n"
    mode, *options = WAYS[way]
    reports = attach(target.pid, "-i", "50ms", "-d", "600ms", *options, mode=mode).reports()
    assert reports.summary["totals"]["run_ns"] > 0
    if way == "bursts":
        assert 0 < reports.summary["quality"]["probed_fraction"] < 1
    if way == "exact" and missing_pct:
        assert reports.summary["quality"]["clamps"] > 0
    elif way == "exact":
        assert_few_clamps(reports.summary)
    assert_reports_hold(reports)
