"""What must hold for every runtime: in containers, beside other processes, and when we die."""

import os
import random
import shutil
import time

import pytest
from c_targets import wait_until
from harness import FIBERPROF, Reports, need
from inspection import bpf_object_exists, bpf_objects, only_child, patched_bytes
from invariants import assert_few_clamps, assert_reports_hold
from subjects import SUBJECTS

NO_PROCESS = 3
SEED = int(os.environ.get("FIBERPROF_SEED", 1))
OWN_PIDS = ["--pid", "--fork", "--mount-proc", "--kill-child"]
NESTED = ["unshare", "--user", "--map-root-user", *OWN_PIDS, "unshare", *OWN_PIDS]


@pytest.fixture(params=SUBJECTS)
def subject(request):
    return SUBJECTS[request.param]


def assert_counted(subject, profiler, own):
    reports = profiler.interrupt()
    assert own
    assert subject.reported(reports.summary, own) == own
    assert_reports_hold(reports)
    assert_few_clamps(reports.summary)


@pytest.mark.quick
def test_two_profilers_count_a_target_in_nested_namespaces_and_leave_its_twin_alone(
    subject, start, attach
):
    need("unshare")
    twin, target = subject.start(start), subject.start(start, under=NESTED)
    pid = only_child(only_child(target.pid))
    profilers = [attach(pid, "-i", "50ms", *subject.flags) for _ in range(2)]
    subject.perform(twin)
    assert patched_bytes(twin.pid) == 0
    own = subject.perform(target)
    for profiler in profilers:
        assert_counted(subject, profiler, own)


@pytest.mark.parametrize("name", [name for name in SUBJECTS if SUBJECTS[name].is_one_file])
def test_an_executable_that_was_replaced_since_it_started(name, start, attach, tmp_path):
    subject = SUBJECTS[name]
    copy = shutil.copy(subject.command()[0], tmp_path)
    target = subject.start(start, program=copy)
    os.replace(shutil.copy(need("true"), tmp_path), copy)
    profiler = attach(target.pid)
    assert_counted(subject, profiler, subject.perform(target))


def time_to_attach(subject, attach, pid):
    began_s = time.monotonic()
    profiler = attach(pid, *subject.flags)
    return profiler, time.monotonic() - began_s


def test_our_death_at_any_moment_leaves_nothing_behind(subject, start, attach):
    target, dice = subject.start(start), random.Random(f"{SEED} {subject.order}")
    profiler, attach_s = time_to_attach(subject, attach, target.pid)
    objects = bpf_objects(profiler.pid)
    found = {each for each in objects if bpf_object_exists(*each)}
    kept = objects & bpf_objects(profiler.pid)  # it closes links as it goes
    assert kept and kept <= found
    profiler.end()
    for mode in ("exact", "auto"):
        doomed = start(FIBERPROF, "-p", target.pid, "--mode", mode, *subject.flags)
        time.sleep(dice.uniform(0.5, 1.1) * attach_s)
        objects |= bpf_objects(doomed.pid)
        doomed.end()

    wait_until(lambda: patched_bytes(target.pid) == 0)
    wait_until(lambda: not any(bpf_object_exists(*each) for each in objects))
    profiler = attach(target.pid, *subject.flags)
    assert_counted(subject, profiler, subject.perform(target))


def test_a_target_that_dies_while_we_attach_is_no_failure_of_ours(subject, start, attach):
    dice, target = random.Random(f"{SEED} {subject.order}"), subject.start(start)
    profiler, attach_s = time_to_attach(subject, attach, target.pid)
    profiler.end()
    for latest in (0.1, 1):
        if target.process.poll() is not None:
            target = subject.start(start)
        profiler = start(FIBERPROF, "-p", target.pid, "--format=json", *subject.flags)
        time.sleep(dice.uniform(0, latest) * attach_s)
        target.end()

        stdout, stderr = profiler.finish()
        if profiler.process.returncode == 0:
            assert_reports_hold(Reports(stdout))
        else:
            assert profiler.process.returncode == NO_PROCESS, stderr
            assert str(target.pid) in stderr
