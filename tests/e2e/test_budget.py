"""The budget where it is hard to keep: churning code, hidden quotas, shared files, old kernels."""

import re
import shutil
import statistics
import sys
from pathlib import Path

import go_builds
import pytest
from c_targets import build, own_sum, play, start_demo
from harness import DEMO, FIBERPROF, ROOT, Profiler, need, run
from inspection import patched_bytes

CHANGES = 1500
HOT = ["--workers=1", "--duration=0", "--group=hot:8:0:yield"]
JSON = ["--format", "json", "-i", 0]
MISSING_FEATURE = 4


@pytest.fixture(scope="module")
def churn(tmp_path_factory):
    return build(tmp_path_factory.mktemp("churn") / "churn", "churn.c")


def scans_during_changes(profiler, target, pid):
    """By the bytes that fiberprof reads."""

    def bytes_read():
        return int(re.search(r"rchar: (\d+)", Path(f"/proc/{profiler.pid}/io").read_text())[1])

    before = bytes_read()
    target.tell(CHANGES)
    target.line()
    return (bytes_read() - before) / len(Path(f"/proc/{pid}/maps").read_bytes())


def test_code_that_comes_and_goes_is_seldom_looked_at(churn, start, attach):
    target = start(churn)
    pid = int(target.line())

    assert (
        0.9 < scans_during_changes(attach(pid, mode="auto", paced=True), target, pid) < CHANGES / 50
    )


@pytest.mark.parametrize("moves", [[], ["moves"]], ids=["in place", "moving"])
def test_a_command_is_seldom_held_for_a_library_that_comes_and_goes(churn, start, tmp_path, moves):
    profiler = start(FIBERPROF, "-o", tmp_path / "report", "--", churn, "libm.so.6", *moves)
    pid = int(profiler.line())

    assert 0.9 < scans_during_changes(profiler, profiler, pid) < CHANGES / 50
    profiler.finish()


@pytest.mark.quiet
def test_a_quota_that_is_hidden_or_comes_later_lowers_the_probe_hits(start, children, cgroups):
    def watch(demo, *under):
        children.append(Profiler("-p", demo.pid, "--format=json", "-d", "5s", under=under))
        return children[-1]

    def later_hits(profiler):
        return [each["quality"]["probe_hits"] for each in profiler.reports().intervals[2:5]]

    free, limited = (start(DEMO, *HOT) for _ in range(2))
    assert free.line() == limited.line() == "running\n"
    (cgroups.own / "cgroup.procs").write_text(str(limited.pid))
    early = watch(limited)
    cgroups.limit(cgroups.parent, quota_us=10_000)
    hide = 'mount -t tmpfs none /sys/fs/cgroup && exec "$@"'
    outsider = watch(limited, need("unshare"), "--cgroup", "--mount", "sh", "-c", hide, "sh")

    # One burst can overshoot, and is then paid for over more time than this.
    free_hits = statistics.mean(later_hits(watch(free)))
    assert statistics.median(later_hits(early)) < free_hits / 3
    assert statistics.median(later_hits(outsider)) < free_hits / 3


@pytest.mark.quiet
def test_the_budget_holds_where_a_file_is_mapped_thousands_of_times(start, load, attach, tmp_path):
    program = shutil.copy(go_builds.build(), tmp_path)
    mapper = "from mmap import *; import sys; file = open(sys.argv[1]); "
    mapper += "kept = [mmap(file.fileno(), 0, MAP_PRIVATE, PROT_READ) for _ in range(900)]; "
    for _ in range(4):
        assert start(sys.executable, "-c", f"{mapper} input('\\n')", program).line() == "\n"
    target = load(program, "busy", 2, procs=1)
    profiler = attach(target.pid, mode="auto", paced=True)
    target.run()

    assert profiler.interrupt().summary["quality"]["overhead_pct"] <= 1


@pytest.fixture
def single_uprobes(monkeypatch):
    monkeypatch.setenv("FIBERPROF_SINGLE_UPROBES", "1")


@pytest.mark.usefixtures("single_uprobes")
def test_with_single_uprobes_even_a_quiet_target_is_only_sampled(start, attach):
    demo = start_demo(start, "--workers=1", "--rounds=3000", "--group=a:2:0:yield")
    profiler = attach(demo.pid, mode="auto", paced=True)
    for _ in range(2):
        profiler.line()
    assert patched_bytes(demo.pid) == 0
    play(demo)
    quality = profiler.interrupt().summary["quality"]

    assert (quality["effective_mode"], quality["probe_hits"]) == ("sample", 0)


@pytest.mark.usefixtures("single_uprobes")
@pytest.mark.parametrize("options", [("--mode", "exact"), ("--budget", 100)])
def test_single_uprobes_count_exactly_where_there_is_no_budget(start, children, options):
    demo = start_demo(start, "--workers=1", "--rounds=300", "--group=a:2:100:yield")
    children.append(profiler := Profiler("-p", demo.pid, *JSON, *options))
    own = play(demo)

    assert profiler.interrupt().summary["totals"]["slices"] == own_sum(own, "a", "slices")


@pytest.mark.usefixtures("single_uprobes")
def test_single_uprobes_are_refused_for_a_runtime_that_cannot_be_sampled(start, tmp_path):
    sources = sorted((ROOT / "demo").glob("*.c"))
    program = build(tmp_path / "demo", "-DFIBERPROF_NO_PUBLISH", "-pthread", *sources)
    done = run("-p", start_demo(start, program=(program,)).pid, "-d", "1s")

    assert (done.returncode, done.stdout) == (MISSING_FEATURE, "")
    assert "--budget 100" in done.stderr
