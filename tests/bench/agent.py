"""What --agent costs a JVM, and whether coming and going wears it out."""

import json
import os
import subprocess
import tempfile
import time

import loads
from children import BUILD, ROOT, Failure, Fiberprof, observer_cpus
from confidence import trimmed_mean
from page import progress

JVMS = 5
PHASE_S = 1
# For the JVM to compile again what the agent has rewritten, or has switched on or off.
RECOMPILE_S = 2
# The hooks that end slices stay on for up to two seconds more.
LAST_HOOKS_S = 2
ROUNDS = 50
STAGES = {
    "control": "nothing (control)",
    "auto": "attached, auto",
    "exact": "attached, exact",
    "left": "after leaving",
}
METHOD = (
    "The agent stays, so each pair takes a new JVM, and compares a phase with one from before the "
    "agent came. Figures are 20% trimmed means, with 95% confidence intervals."
)


def measure_jvm(name, options, results):
    phase_s = options.phase or PHASE_S
    with loads.running(name, options, 0) as load:
        before = load.during(phase_s)

        def measure(stage, settle_s):
            time.sleep(settle_s)
            during = load.during(phase_s)
            lost = 1 - during.rate / before.rate
            results[stage].append((100 * lost, lost * during.cpu_s * 1e9 / during.units))

        measure("control", 0)
        for mode in ("auto", "exact"):
            cpus = observer_cpus(options)
            with Fiberprof(load.pid, mode, cpus, flags=["--agent"]) as fiberprof:
                if "with the agent" not in fiberprof.greeting:
                    raise Failure("the agent could not be loaded")
                measure(mode, RECOMPILE_S if mode == "auto" else RECOMPILE_S / 4)
                fiberprof.interrupt()
        measure("left", LAST_HOOKS_S + RECOMPILE_S)


def run_cost(page, options):
    rows = []
    for name in [name for name in ("jvm-pingpong", "jvm-work") if name in (options.load or [name])]:
        results = {stage: [] for stage in STAGES}
        progress(f"{name}: {options.pairs or JVMS} JVMs")
        for _ in range(options.pairs or JVMS):
            measure_jvm(name, options, results)
        for stage, figures in results.items():
            lost_pct, cost_ns = map(trimmed_mean, zip(*figures))
            rows.append((name, STAGES[stage], f"{lost_pct:.1f}", f"{cost_ns:.0f}"))
    page.table("The JVM agent", METHOD, ("load", "agent", "lost, %", "ns a switch"), rows)


def run_rounds(page, options):
    with tempfile.NamedTemporaryFile("r") as results:
        settings = {
            "CI": "true",
            "FIBERPROF_BUILD": str(BUILD),
            "FIBERPROF_AGENT_ROUNDS": str(max(2, round(ROUNDS * options.scale))),
            "FIBERPROF_AGENT_RESULTS": results.name,
        }
        pytest = ["/usr/bin/python3", "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]
        done = subprocess.run(
            [*pytest, ROOT / "tests/e2e/test_agent_rounds.py"],
            env={**os.environ, **settings},
            capture_output=True,
            text=True,
        )
        looks = [json.loads(line) for line in results]
    if done.returncode != 0:
        progress(done.stdout + done.stderr)
    if not looks:
        raise Failure("tests/e2e/test_agent_rounds.py gave no results")

    note = "Under load, in each mode by turns. Every other round ends with `kill -9`."
    header = ("load", "round", "threads", "descriptors", "live heap, KB", "resident, KB")
    page.table("Coming and going with the agent", note, header, [look.values() for look in looks])
    verdict = done.stdout.splitlines()[-1]
    page.target("rounds with the agent", "healthy, memory flat", verdict, done.returncode == 0)
