"""Building and driving the C targets and the demo."""

import json
import subprocess
import time

from harness import DEMO, ROOT, TARGETS, TIMEOUT_S, need

MS = 1_000_000
YIELD, PREEMPTED, EXIT, PARKED, IO, TIMER, LOCK, CHANNEL = range(8)


def output_of(program, *args, **options):
    command = [need(str(program)), *map(str, args)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def build(output, *args, compiler="gcc"):
    """Sources are named from tests/targets/c. Any warning fails."""
    flags = ["-O2", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror", "-I", ROOT / "include"]
    output_of(compiler, *flags, *args, "-o", output, cwd=TARGETS / "c")
    return output


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.01)


def perform(puppet, script):
    """Has the puppet obey commands split by semicolons, and returns the numbers that it prints."""
    commands = [command.strip() for command in f"{script}; time".split(";")]
    puppet.tell("\n".join(commands))
    printed = [int(puppet.line()) for command in commands if command.startswith(("time", "call"))]
    return printed[:-1]


def start_demo(start, *args, program=(DEMO,)):
    """The demo, waiting for the word to begin."""
    demo = start(*program, "--wait", "--hold", "--json", *args)
    assert demo.line() == "ready\n"
    return demo


def play(demo):
    """Lets the demo run its load to the end, and returns its own counts."""
    demo.tell()
    return json.loads(demo.line())


def by_id(report, *keys):
    rows = {fiber["id"]: [fiber[key] for key in keys] for fiber in report["fibers"]}
    assert len(rows) == len(report["fibers"]), "an id has several rows"
    return rows
