"""The time inside each of fiberprof's BPF programs, by the kernel's own count."""

import time

import loads
from children import Failure, Fiberprof, observer_cpus
from kernel import bpf_objects, program_name, timing_programs

MODES = ("exact", "sample", "auto")
NOTE = (
    "The trap or interrupt is left out, and the kernel's two clock reads are partly in. "
    "The scheduler hooks also run for other processes, which lowers their mean."
)


def counters(pid):
    return {
        program_id: (int(info["run_cnt"]), int(info["run_time_ns"]))
        for program_id, info in bpf_objects(pid, "prog").items()
    }


def measure(load, mode, options):
    with Fiberprof(load.pid, mode, observer_cpus(options)) as fiberprof:
        began_s, before = time.monotonic(), counters(fiberprof.pid)
        time.sleep(options.phase or 0.5)
        seconds, after = time.monotonic() - began_s, counters(fiberprof.pid)
        for program_id, (runs_before, ns_before) in sorted(before.items()):
            runs, run_ns = after[program_id][0] - runs_before, after[program_id][1] - ns_before
            if runs:
                share = f"{run_ns / seconds / 1e7:.3f}"
                yield program_name(program_id), f"{runs / seconds:,.0f}", run_ns // runs, share
        fiberprof.interrupt()


def run(page, options):
    modes = [mode for mode in options.observer or MODES[:2] if mode in MODES]
    if not modes:
        raise Failure(f"--observer must have one of {', '.join(MODES)}")
    rows = []
    with timing_programs():
        for name in options.load or ("pingpong", "http", "relay", "demo-tiny"):
            with loads.running(name, options, len(modes) * (5 + (options.phase or 0))) as load:
                for mode in modes:
                    rows += [(name, mode, *row) for row in measure(load, mode, options)]
    header = ("load", "mode", "program", "runs a second", "ns per run", "% of a core")
    page.table("Inside the BPF programs", NOTE, header, rows)
