"""How long fiberprof takes to attach and to leave, and how that compares with --baseline."""

import json
import os
import random
import socket
import statistics
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from children import CPUS, FIBERPROF, PROGRAMS, Child, Fiberprof, load_cpus
from loads import WARM_UP_S, wrk

SPEED_UP_MIN = 2.5
SMALL = PROGRAMS / "sleeper"


@contextmanager
def busy_caddy(options, at_most_s):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    server = {
        "listen": [address],
        "automatic_https": {"disable": True},
        "routes": [{"handle": [{"handler": "static_response", "body": "hello"}]}],
    }
    config = {"admin": {"disabled": True}, "apps": {"http": {"servers": {"bench": server}}}}
    with tempfile.TemporaryDirectory() as home:
        path = Path(home, "caddy.json")
        path.write_text(json.dumps(config))
        env = dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"), home)
        env["PATH"] = os.environ["PATH"]
        with Child(["caddy", "run", "--config", path], load_cpus(options), env) as caddy:
            caddy.line("serving initial configuration", caddy.stderr)
            with wrk(f"http://{address}/", options, at_most_s) as client:
                time.sleep(WARM_UP_S)
                yield caddy, client


def attach_ms(program, target):
    with Child([program, *target], CPUS) as fiberprof:
        fiberprof.line("fiberprof: attached to ", fiberprof.stderr)
        took_ms = 1000 * (time.monotonic() - fiberprof.launched_s)
        fiberprof.interrupt()
    return took_ms


def compare(page, options, count):
    """The two take turns, in random order, with default options."""
    rows = []

    def measure(what, target, has_goal=True):
        programs = [options.baseline, FIBERPROF]
        times_ms = [[], []]
        for _ in range(count):
            for which in random.sample(range(2), 2):
                times_ms[which].append(attach_ms(programs[which], target))
        before_ms, now_ms = map(statistics.median, times_ms)
        ratio = before_ms / now_ms
        rows.append((what, count, f"{before_ms:.0f}", f"{now_ms:.0f}", f"{ratio:.2f}"))
        if has_goal:
            goal = f"≥ {SPEED_UP_MIN} times as fast"
            page.target(f"attach to {what}", goal, f"{ratio:.2f}", ratio >= SPEED_UP_MIN)

    with Child([SMALL], load_cpus(options)) as small:
        small.line("ready")
        measure("a small Go program", ["-p", small.pid])
    measure("the same, as `-- CMD`", ["--", SMALL], has_goal=False)
    with busy_caddy(options, 4 * count) as (caddy, _):
        measure("caddy under wrk", ["-p", caddy.pid])
    header = ("target", "runs", "baseline, ms", "this build, ms", "ratio")
    note = f"Medians, from launch to the `attached` line. The baseline is {options.baseline}."
    page.table("Start, against the baseline", note, header, rows)


def run(page, options):
    count = options.pairs or 7
    if options.baseline:
        compare(page, options, count)
    arrivals_s, exits_s = [], []
    with busy_caddy(options, 3 * count) as (caddy, _):
        for _ in range(count):
            with Fiberprof(caddy.pid, "auto", CPUS) as fiberprof:
                arrivals_s.append(fiberprof.attach_s)
                # So that the signal meets every part of the cycle of bursts.
                time.sleep(random.uniform(0.1, 0.6))
                exits_s.append(fiberprof.interrupt())

    rows = []
    for what, times_s, most_ms in (
        ("launch to the `attached` line", arrivals_s, 300),
        ("Ctrl-C to exit", exits_s, 500),
    ):
        median_ms, worst_ms = 1000 * statistics.median(times_s), 1000 * max(times_s)
        rows.append((what, count, f"{median_ms:.0f}", f"{worst_ms:.0f}"))
        measured = f"median {median_ms:.0f}, worst {worst_ms:.0f}"
        page.target(f"{what}, on caddy", f"≤ {most_ms} ms", measured, median_ms <= most_ms)
    header = ("what", "runs", "median, ms", "worst, ms")
    page.table("Start and exit", "The default mode, on caddy under wrk.", header, rows)
