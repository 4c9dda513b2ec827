"""A process whose main thread exits while its workers go on."""

import json
import os
import signal

import pytest
from c_targets import build, wait_until
from harness import named, run


@pytest.fixture
def target(start, tmp_path):
    started = start(build(tmp_path / "headless", "headless.c", "-pthread"))
    assert started.line() == "running\n"
    return started


def end_main_thread(target):
    target.tell()
    wait_until(lambda: not os.path.exists(f"/proc/{target.pid}/exe"))


def test_exact_refuses_a_process_that_can_take_no_probes(target):
    end_main_thread(target)
    result = run("-p", target.pid, "--mode", "exact", "-d", "200ms")
    assert (result.returncode, result.stdout) == (5, "")
    assert "main thread has exited" in result.stderr


def test_auto_samples_a_process_that_can_take_no_probes(target, attach):
    end_main_thread(target)
    summary = attach(target.pid, "-d", "500ms", mode="auto").reports().summary
    assert summary["quality"]["effective_mode"] == "sample"
    assert named(summary["groups"], "survivor")["run_ns"] > 0


def test_auto_gives_up_bursts_once_they_would_see_nothing(target, attach):
    profiler = attach(target.pid, "-i", "250ms", "-d", 20, mode="auto")
    end_main_thread(target)
    while (report := json.loads(profiler.line()))["quality"]["effective_mode"] != "sample":
        assert report["type"] == "interval"
    assert named(report["groups"], "survivor")["run_ns"] > 0


def test_exact_fails_rather_than_count_nothing_once_the_kernel_takes_its_traps_out(target, attach):
    profiler = attach(target.pid, "-d", 5)
    end_main_thread(target)
    os.kill(target.pid, signal.SIGUSR1)  # cleaning up after a fork closes a link
    _, stderr = profiler.finish()
    assert profiler.process.returncode == 5
    assert "main thread has exited" in stderr
