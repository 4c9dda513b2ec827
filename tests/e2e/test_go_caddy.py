"""Debian's caddy, a stripped Go program that we did not build, under load from wrk."""

import re
import subprocess

import pytest
from bounds import at_least, at_most
from harness import TIMEOUT_S, named, need

CONNECTIONS = 32


@pytest.mark.parametrize("closes_slowly", [False, True])
def test_short_intervals_between_windows_keep_gaps_and_steals(caddy, attach, start, closes_slowly):
    """Where another tracer hooks the scheduler too, closing a link waits for RCU."""
    server, url = caddy
    delay = [need("strace"), "-Dfqq", "--seccomp-bpf", "-o/dev/null", "-edup3"]
    under = [*delay, "-einject=dup3:delay_exit=100ms"] if closes_slowly else []
    start(need("wrk"), "--threads=1", f"--connections={CONNECTIONS}", "--duration=30s", url)
    options = ["-i", "100ms", "-d", "3s"]
    reports = attach(server.pid, *options, mode="auto", under=under).reports()

    assert "steals" in reports.summary["quality"]["estimated"]
    # Once a window has seen some, only an interval whose own window saw none goes without.
    for key in ("gaps", "steals"):
        shown = [at_most(report["totals"], key) > 0 for report in reports.intervals[3:]]
        since = shown[shown.index(True) :] if key == "gaps" or any(shown) else []
        assert sum(since) >= len(since) // 2, key
    assert at_least(named(reports.summary["groups"], "net/http.(*conn).serve"), "gaps") > 0


def test_caddy_under_load_is_led_by_its_connections(caddy, attach):
    server, url = caddy
    command = [need("wrk"), "--threads=1", f"--connections={CONNECTIONS}", "--duration=2s", url]
    profiler = attach(server.pid, "-i", 0)

    wrk = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S, check=True)
    summary = profiler.interrupt().summary

    requests = int(re.search(r"(\d+) requests in", wrk.stdout)[1])
    serve = named(summary["groups"], "net/http.(*conn).serve")
    assert summary["groups"][0] == serve
    assert serve["fibers"] >= CONNECTIONS
    assert serve["run_ns"] > summary["totals"]["run_ns"] / 2
    assert serve["steals"] > 0
    assert serve["gaps"] > 0
    assert serve["parked_by"]["io"] > 0
    # net/http starts one of these for each request, and wrk does not count the last unanswered.
    readers = named(summary["groups"], "net/http.(*connReader).backgroundRead")
    assert requests <= readers["fibers"] <= requests + CONNECTIONS
    for group in summary["groups"]:
        if group["name"] == "os/signal.loop":
            assert group["run_ns"] < serve["run_ns"] / 100
