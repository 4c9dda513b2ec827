"""Which BPF programs a run loads and when, and what -v tells of that."""

import json
import os
import re
import shutil
import signal

import go_builds
import pytest
from c_targets import MS, ON_ONE_CPU, build, own_sum, start_demo
from harness import DEMO, FIBERPROF, TARGETS, Profiler, cached_build, named, run
from inspection import children_of, proc_stat_ns, program_names, switch_hooks

STEP = re.compile(r"^fiberprof: \[ *([\d.]+) ms\] (.*)$", re.M)


def probes_of(pid):
    return {name for name in program_names(pid) if name.endswith("_probe")} - {"empty_probe"}


def test_verbose_tells_each_step_with_its_time(start):
    demo = start_demo(start)
    profiler = start(FIBERPROF, "-v", "-p", demo.pid, "-i", 0, "--format", "json")
    said = ""
    while not (line := profiler.line(profiler.process.stderr)).startswith("fiberprof: attached to"):
        assert STEP.match(line), line
        said += line
    held = sorted(set(program_names(profiler.pid)))
    profiler.process.send_signal(signal.SIGINT)
    said += profiler.finish()[1]
    times_ms = {text: float(time_ms) for time_ms, text in STEP.findall(said)}

    in_order = [
        f"found usdt in {DEMO.name} (pid {demo.pid})",
        "loading the BPF object for runtime usdt",
        "attached fork_hook",
        f"measuring pid {demo.pid}: probes on, scheduler hooks on, samples off",
    ]
    assert [times_ms[step] for step in in_order] == sorted({times_ms[step] for step in in_order})
    assert re.search(rf"read {DEMO.name}: [1-9]\d* probe sites", said)
    loaded = re.findall(r"loaded (\w+): [1-9]\d* instructions, [1-9]\d* verified", said)
    assert sorted(loaded) == held


def test_verbose_is_off_by_default_and_keeps_a_targets_name_as_text(start, tmp_path):
    demo = start_demo(start, program=[shutil.copy(DEMO, tmp_path / "a\x1b[31m%n\nb")])
    plain, verbose = (run(*flags, "-p", demo.pid, "-d", "50ms") for flags in ([], ["--verbose"]))

    assert (plain.returncode, verbose.returncode) == (0, 0)
    assert not STEP.search(plain.stderr)
    assert re.search(r"found usdt in a.+%n.+b \(pid", verbose.stderr)
    assert "\x1b" not in verbose.stderr
    assert all(line.startswith("fiberprof: ") for line in verbose.stderr.splitlines())


@pytest.mark.parametrize(
    ("args", "wanted"),
    [
        ([], {"usdt_probe", "sample", "switch_hook"}),
        (["--mode", "sample"], {"sample", "switch_hook"}),
        (["profile", "--off-cpu"], {"gap_stack_hook", "stack_visit"}),
    ],
)
def test_a_run_loads_only_what_it_can_need(start, children, args, wanted):
    optional = {"usdt_probe", "go_probe", "sample", "switch_hook", "gap_stack_hook", "stack_visit"}
    children.append(profiler := Profiler(*args, "-p", start_demo(start).pid))
    assert optional & set(program_names(profiler.pid)) == wanted


def test_a_libbpf_with_more_options_than_at_build_time_loads_them_too(start, tmp_path):
    library = build(tmp_path / "newer.so", "-shared", "-fPIC", "newer_libbpf.c")
    settings = {"LD_PRELOAD": str(library)}
    settings["ASAN_OPTIONS"] = f"{os.environ.get('ASAN_OPTIONS', '')}:verify_asan_link_order=0"
    done = run("-p", start_demo(start).pid, "-d", "50ms", env=os.environ | settings)

    assert done.returncode == 0, done.stderr
    assert "lengthened" in done.stderr
    assert "cannot" not in done.stderr


@pytest.fixture
def through_go(children):
    """Runs a Go program under fiberprof, and has it exec the demo."""
    source = TARGETS / "exec" / "main.go"

    def make(folder):
        go_builds.go(go_builds.NEWEST, "build", "-o", folder / "exec", source)

    def start_both(mode, *args, under=()):
        program = cached_build("exec", [source, go_builds.NEWEST], make) / "exec"
        options = ("--mode", mode, "--budget", 100, "--format", "json", "-i", 0, "--top", 0)
        command = (*under, program, DEMO, "--wait", "--hold", "--json", *args)
        children.append(profiler := Profiler(*options, "--", *command))
        probes = [probes_of(profiler.pid)]
        profiler.tell()
        while (line := profiler.line(profiler.process.stderr)) != "ready\n":
            assert line
        probes.append(probes_of(profiler.pid))
        profiler.tell()
        return profiler, probes, json.loads(profiler.line(profiler.process.stderr))

    return start_both


def test_a_runtime_is_loaded_once_it_is_met_and_shares_the_scheduler_hook(through_go):
    profiler, probes, own = through_go("exact", "--rounds", 50, "--group", "w:3:20:yield")

    assert probes == [{"go_probe"}, {"go_probe", "usdt_probe"}]
    assert switch_hooks(profiler.pid) == 1
    summary = profiler.interrupt().summary
    assert named(summary["groups"], "w")["slices"] == own_sum(own, "w", "slices")


def test_the_first_runtimes_hooks_hand_a_later_one_its_samples_and_switches(through_go):
    """Only the demo's own BPF object can name its fibers. Two that never yield share one CPU."""
    load = ("--workers=2", "--group=hog:2:1000:never", "--duration=1")
    profiler, _, _ = through_go("sample", *load, under=ON_ONE_CPU)
    used_ns = max(map(proc_stat_ns, children_of(profiler.pid)))  # the other child is the guard
    hog = named(profiler.interrupt().summary["groups"], "hog")

    assert hog["cpu_ns"] == pytest.approx(used_ns, rel=0.3, abs=30 * MS)
    assert hog["preempted_ns"] > 0.5 * used_ns
