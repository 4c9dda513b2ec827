"""What fiberprof costs a process that is not its target: by its timers, and by its hooks."""

import time
from contextlib import contextmanager, nullcontext

from children import DEMO, PROGRAMS, Child, Fiberprof, load_cpus, other_cpus
from confidence import trimmed_mean
from kernel import empty_hooks

PHASE_S = 0.3
ROUNDS = 15
SETTLE_S = 0.3  # until what fiberprof does to attach is over
TIMER_HZ = 499
SWITCH_MAX_NS = 120
HOOK_OBSERVERS = {
    "none": "nothing (control)",
    "empty": "empty BPF programs on the same tracepoints",
    "auto": "fiberprof auto",
}
METHOD = (
    "Each round is a phase with the observer between two without it. "
    "Figures are 20% trimmed means over rounds, with 95% confidence intervals."
)


@contextmanager
def quiet_target(cpus):
    command = [DEMO, "--duration", 0, "--workers", 1, "--group", "idle:1:0:sleep=100000"]
    with Child(command, cpus) as target:
        target.line("running")
        yield target


@contextmanager
def profiling(target, mode, options):
    flags = ["-F", TIMER_HZ] if mode == "sample" else []
    with Fiberprof(target.pid, mode, other_cpus(options), flags=flags) as fiberprof:
        yield
        fiberprof.interrupt()


def observing(target, who, options):
    peers = {"none": nullcontext, "empty": empty_hooks}
    return peers[who]() if who in peers else profiling(target, who, options)


def compare(command, target_cpus, who, options):
    """The bystander's figure with no observer, and what the observer adds to it."""
    bases, gains = [], []
    with (
        Child([PROGRAMS / "bystander"], load_cpus(options)[-1:]) as bystander,
        quiet_target(target_cpus) as target,
    ):

        def measure():
            time.sleep(SETTLE_S)
            return float(bystander.ask(f"{command} {options.phase or PHASE_S}"))

        for _ in range(options.pairs or ROUNDS):
            before = measure()
            with observing(target, who, options):
                during = measure()
            bases.append((before + measure()) / 2)
            gains.append(during - bases[-1])
    return trimmed_mean(bases).value, trimmed_mean(gains)


def run_timers(page, options):
    _, control = compare("spin", load_cpus(options), "none", options)
    _, used = compare("spin", load_cpus(options), "sample", options)
    rows = [("with no profiler (control)", f"{control:.3f}"), ("the target can use", f"{used:.3f}")]
    if other_cpus(options) != load_cpus(options):
        _, spared = compare("spin", other_cpus(options), "sample", options)
        rows.append(("the target cannot use", f"{spared:.3f}"))
        is_spared = spared.value < used.value / 5
        page.target("a CPU that the target cannot use", "no timer", f"{spared:.3f}%", is_spared)
    note = f"A spinning bystander sums the gaps in its own clock, at {TIMER_HZ} Hz. {METHOD}"
    page.table("Timers", note, ("on a CPU", "lost, %"), rows)
    page.timers = used


def run_hooks(page, options):
    rows = []
    for who, what in HOOK_OBSERVERS.items():
        base_ns, added = compare("pipe", other_cpus(options), who, options)
        rows.append((what, f"{base_ns:.0f}", f"{added:.0f}"))
    note = f"A stranger's pipe ping-pong. The target is quiet, so the hooks stay on. {METHOD}"
    page.table("Hooks", note, ("observer", "ns a context switch", "ns more"), rows)
    goal = f"≤ {SWITCH_MAX_NS} ns more"
    page.target("a stranger's context switch", goal, f"{added:.0f}", added.value <= SWITCH_MAX_NS)
