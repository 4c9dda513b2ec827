"""--fail-on passes only what it could judge, and `quality.unjudged` lists the rest."""

import json
import signal

import go_builds
import pytest
import tokio_builds
import tokio_loads
from c_targets import YIELD, build, perform
from harness import DEMO, FIBERPROF, TIMEOUT_S, Reports, run
from subjects import SUBJECTS

MATCHED, UNJUDGED = 6, 7
BUSY = [DEMO, "--duration=0.6", "--workers=1", "--group=busy:4:10:yield"]
# So high that other programs on this machine cannot raise these.
LENIENT = [
    f"--threshold={each}"
    for each in ("long_slice=9s", "blocking_in_fiber=9s", "cpu_contention=100%", "queue_delay=9s")
]


def gate(kinds, *args, **options):
    """The status, each summary's unjudged kinds, and the messages."""
    done = run("--format=json", "-i", 0, *LENIENT, "--fail-on", kinds, *args, **options)
    summaries = [json.loads(line) for line in done.stdout.splitlines()]
    return done.returncode, [set(each["quality"]["unjudged"]) for each in summaries], done.stderr


def verdict(profiler):
    profiler.process.send_signal(signal.SIGINT)
    stdout, stderr = profiler.finish()
    return profiler.process.returncode, set(Reports(stdout).summary["quality"]["unjudged"]), stderr


@pytest.mark.parametrize(
    ("name", "shown", "hidden"),
    [
        ("usdt", "long_slice", {"gc_pauses"}),
        ("go", "gc_pauses", {"imbalance"}),
        ("tokio", "gc_pauses", {"imbalance"}),
        ("crystal", "gc_pauses", set()),
        ("dart", "long_slice", {"gc_pauses", "imbalance", "fiber_growth"}),
        ("jvm", "long_slice", {"fiber_growth"}),
    ],
)
def test_a_gate_fails_on_what_the_runtime_does_not_show(name, shown, hidden, start, attach):
    target = SUBJECTS[name].start(start)
    kinds = ",".join([shown, *hidden])
    profiler = attach(target.pid, *LENIENT, "--threshold=gc_pauses=9s", "--fail-on", kinds)
    SUBJECTS[name].perform(target)

    status, unjudged, said = verdict(profiler)

    assert hidden <= unjudged
    assert not unjudged & {shown, "blocking_in_fiber", "cpu_throttled"}
    assert status == (UNJUDGED if hidden else 0), said
    assert ("this runtime" in said) == bool(hidden)


def test_waits_of_a_busy_program_with_no_queues_to_read_are_judged_only_in_exact_mode(start):
    target = start(DEMO, "--duration=0", "--workers=1", "--group=busy:4:10:yield")
    assert target.line() == "running\n"

    status, [unjudged], said = gate("queue_delay", "-p", target.pid, "-d", "700ms")
    assert status == UNJUDGED
    assert "queue_delay" in unjudged
    assert "could not judge queue_delay" in said
    assert "--mode exact" in said

    status, [unjudged], _ = gate("queue_delay", "-p", target.pid, "-d", "500ms", "--mode=exact")
    assert status == 0
    assert "queue_delay" not in unjudged


def test_waits_of_a_busy_tokio_program_are_judged_from_its_queues(start):
    target = start(tokio_builds.program(name="busy"), "work")
    assert target.line() == "running\n"

    status, [unjudged], _ = gate("queue_delay", "-p", target.pid, "-d", "700ms")

    assert (status, "queue_delay" in unjudged) == (0, False)


@pytest.mark.parametrize(("order", "status"), [("count 500000", 0), ("local 500000", UNJUDGED)])
def test_samples_cannot_judge_the_slices_of_a_local_set(start, attach, order, status):
    target = SUBJECTS["tokio"].start(start)
    options = ["--fail-on=long_slice", "--threshold=long_slice=25ms", "-F", 499]
    profiler = attach(target.pid, *options, mode="sample")
    for _ in range(4):
        tokio_loads.perform(target, order)

    assert verdict(profiler)[0] == status


def test_samples_judge_neither_counts_nor_slices_shorter_than_their_period():
    options = ["--mode=sample", "-F", 100, "--threshold=long_slice=5ms"]

    status, [unjudged], said = gate("any", *options, "--", *BUSY)

    assert status == 0
    assert {"long_slice", "queue_delay", "tiny_slices", "gc_pauses", "fiber_growth"} == unjudged
    assert all(kind in said for kind in unjudged)


def test_bursts_of_bare_probes_cannot_rule_out_long_slices_or_gaps(start, attach, tmp_path):
    puppet = start(build(tmp_path / "bare", "puppet.c", "-DBARE"))
    perform(puppet, "spin 0")
    profiler = attach(puppet.pid, *LENIENT, "--fail-on=long_slice", mode="auto")
    for _ in range(100):
        perform(puppet, ";".join([f"run 1 a; stop 1 {YIELD}"] * 1000))

    status, unjudged, _ = verdict(profiler)

    assert status == UNJUDGED
    assert {"long_slice", "blocking_in_fiber"} <= unjudged


@pytest.mark.parametrize("kinds", ["long_slice", "any"])
def test_a_program_in_which_no_fiber_ran_passes_no_gate(puppet, kinds):
    status, [unjudged], said = gate(kinds, "-p", puppet.pid, "-d", "100ms")

    assert status == UNJUDGED
    assert "long_slice" in unjudged
    assert "no fiber ran" in said


def test_a_gate_that_is_stopped_before_it_finds_a_runtime_does_not_pass(start):
    profiler = start(FIBERPROF, "--fail-on=any", "--", "sh", "-c", "echo started; exec cat")
    assert profiler.line() == "started\n"

    profiler.process.terminate()

    assert profiler.process.wait(TIMEOUT_S) == UNJUDGED


def test_a_run_too_brief_for_a_trend_is_unjudged(children):
    children.append(load := go_builds.Load(go_builds.build(), "leak", "9"))
    load.tell()

    status, _, said = gate("fiber_growth", "-p", load.pid, "-d", "300ms")

    assert status == UNJUDGED
    assert "4 s" in said


def test_children_are_judged_together(puppet_program):
    def both(kinds, first, second):
        script = f"{first} | {puppet_program}; {second}"
        return gate(kinds, "--mode=exact", "--threshold=gc_pauses=1ms", "--", "sh", "-c", script)

    work, brief = f"echo 'run 1 a\nstop 1 {YIELD}'", f"{DEMO} --duration=0.05 --group=a:1:10:yield"

    status, [idle, busy], _ = both("long_slice", "true", brief)
    assert (status, "long_slice" in idle, "long_slice" in busy) == (0, True, False)

    status, [shows_pauses, does_not], said = both("gc_pauses", work, brief)
    assert status == UNJUDGED
    assert ("gc_pauses" in shows_pauses, "gc_pauses" in does_not) == (False, True)
    assert "in fiberprof-demo" in said

    assert both("gc_pauses", "echo 'gc 1 1\nspin 5\ngc 1 0'", brief)[0] == MATCHED


def test_a_gate_judges_the_whole_command_after_its_reader_has_gone(start, puppet_program):
    options = ["--format=json", "-i", "20ms", "--fail-on=long_slice"]
    profiler = start(FIBERPROF, *options, "--", puppet_program)
    profiler.tell(f"run 1 a\nstop 1 {YIELD}")
    while not json.loads(profiler.line())["groups"]:
        pass

    profiler.process.stdout.close()
    profiler.tell(f"sleep 300\nrun 1 a\nspin 300\nstop 1 {YIELD}")
    profiler.process.stdin.close()

    assert profiler.process.wait(TIMEOUT_S) == MATCHED
