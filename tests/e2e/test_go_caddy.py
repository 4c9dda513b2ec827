"""Debian's caddy, a stripped Go program that we did not build, under load from wrk."""

import json
import os
import re
import socket
import subprocess

import pytest
from harness import TIMEOUT_S, named, need

CONNECTIONS = 32


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture
def caddy(start, tmp_path):
    """Its process, and the URL that it serves on loopback."""
    address = f"127.0.0.1:{free_port()}"
    server = {
        "listen": [address],
        "automatic_https": {"disable": True},
        "routes": [{"handle": [{"handler": "static_response", "body": "hello"}]}],
    }
    config = {"admin": {"disabled": True}, "apps": {"http": {"servers": {"test": server}}}}
    (tmp_path / "caddy.json").write_text(json.dumps(config))
    homes = dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"), str(tmp_path))
    environment = {"PATH": os.environ["PATH"], "GOMAXPROCS": "4", **homes}
    child = start(need("caddy"), "run", "--config", tmp_path / "caddy.json", env=environment)
    while "serving initial configuration" not in (line := child.line(child.process.stderr)):
        assert line, "caddy ended before it served"
    return child, f"http://{address}/"


def test_short_intervals_between_windows_keep_gaps_and_steals(caddy, attach, start):
    server, url = caddy
    start(need("wrk"), "--threads=1", f"--connections={CONNECTIONS}", "--duration=30s", url)
    reports = attach(server.pid, "-i", "100ms", "-d", "3s", "--budget=0.3", mode="auto").reports()

    assert "steals" in reports.summary["quality"]["estimated"]
    for report in [*reports.intervals, reports.summary]:
        assert None not in (report["totals"]["gaps"], report["totals"]["steals"])
    assert named(reports.summary["groups"], "net/http.(*conn).serve")["gaps"] > 0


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
