#!/usr/bin/env python3
"""Measures what fiberprof costs, and prints Markdown. Run as root on a quiet machine.

With no options it runs every part, in about 45 minutes. A missed target is a result, not an error:
the exit status is 1 only if something could not be measured. docs/benchmark.md has the method.

examples:
  run.py --load http --observer none,auto --busy saturated --seconds 100
  run.py --part timers,hooks,exact,sleepers
  run.py --part programs --load relay --observer exact
  run.py --part startup --baseline ../old/build/fiberprof
"""

import argparse
import os
import shlex
import signal
import sys
import time

import agent
import fleet
import footprint
import header
import neighbours
import programs
import scopes
import soak
import startup
import step
import throughput
from children import CPUS, Failure, other_cpus
from loads import LOADS
from observers import OBSERVERS
from page import Page, machine, progress

PARTS = {
    "timers": neighbours.run_timers,
    "hooks": neighbours.run_hooks,
    "twins": throughput.run,
    "exact": throughput.run_exact,
    "agent": agent.run_cost,
    "header": header.run,
    "scopes": scopes.run,
    "startup": startup.run,
    "sleepers": footprint.run_sleepers,
    "crowds": footprint.run_crowds,
    "step": step.run,
    "programs": programs.run,
}
# These test endurance, for up to half an hour each, so they run only when they are named.
LONG_PARTS = {"agent-rounds": agent.run_rounds, "serve": fleet.run, "soak": soak.run}


def some_of(names):
    def parse(text):
        chosen = list(dict.fromkeys(text.split(",")))
        if not set(chosen) <= set(names):
            raise argparse.ArgumentTypeError(f"choose among {', '.join(names)}")
        return chosen

    return {"type": parse, "metavar": "A,B", "help": ", ".join(names)}


def between(kind, least, most):
    def number(text):
        if not least <= kind(text) <= most:
            raise argparse.ArgumentTypeError(f"must be from {least} to {most}")
        return kind(text)

    return number


def parse_options():
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    add = parser.add_argument
    add("--part", **some_of(PARTS | LONG_PARTS))
    add("--load", **some_of(LOADS))
    add("--observer", **some_of(OBSERVERS))
    add("--busy", **some_of(throughput.BUSY))
    add("--seconds", type=between(float, 2, 3600), metavar="S", help="for each row of twins (30)")
    add("--pairs", type=between(int, 1, 10_000), metavar="N", help="rounds, in the other parts")
    add("--phase", type=between(float, 0.05, 30), metavar="S", help="seconds of a round's phases")
    add("--scale", type=between(float, 0.001, 3), default=1, help="of crowds, sleepers and serve")
    add("--workers", type=between(int, 1, len(CPUS)), default=1, help="CPUs for the load (1)")
    add("--baseline", metavar="FILE", help="an older fiberprof, for startup to compare with")
    add("--share-cpu", action="store_true", help="run observers on the load's CPUs")
    options = parser.parse_args()
    if os.geteuid() != 0:
        parser.error("loading BPF programs needs root; run with sudo")
    is_narrowed = options.load or options.observer or options.busy
    chosen = options.part or (("timers", "twins") if is_narrowed else PARTS)
    options.part = [part for part in PARTS | LONG_PARTS if part in chosen]
    return options


def main():
    options = parse_options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.sched_setaffinity(0, other_cpus(options))
    page, status = Page(), 0
    command = shlex.join(["tests/bench/run.py", *sys.argv[1:]]) if sys.argv[1:] else "make bench"
    page.text(f"`{command}` on {machine()} Loads are pinned to {options.workers} of the CPUs.")
    for part in options.part:
        began_s = time.monotonic()
        try:
            (PARTS | LONG_PARTS)[part](page, options)
        except Failure as failure:
            page.target(part, "can be measured", failure, False)
            status = 1
        progress(f"{part}: took {time.monotonic() - began_s:.0f} s")
    page.finish()
    return status


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
