"""The static file on Linux 6.1 and 6.12: stricter verifiers, single uprobes, cgroup v2, a clock."""

import json
import re

import pytest
from c_targets import by_id, output_of
from emulator import Boot
from go_builds import build
from harness import BUILD, DEMO, Reports, named
from invariants import assert_reports_hold
from profiles import Folded

OLDEST = "6.1"
SECOND = 1_000_000_000
QUOTA = "/sys/fs/cgroup/quota"
BUSY = "fiberprof-demo --pin --workers 1 --duration 3 --group busy:1:0:never"
# Emulated, auto takes 0.1 s to leave exact mode. That must be well under a tenth of a load.
UNEVEN = "fiberprof-demo --json --workers 1 --duration 3 --group a:3:3000:yield"
UNEVEN += " --group b:1:3000:yield"


def fiberprof(words, runtime="usdt"):
    """Naming the runtime spares the emulated verifier the other adapters."""
    return f"fiberprof {words} --runtime {runtime}"


def report(mode, runtime="usdt", interval=0):
    """Emulated samples cost so much that the budget would leave only a handful of them."""
    rate = "" if mode == "exact" else " -F 99"
    return fiberprof(f"--format json -i {interval} --top 0 --mode {mode}{rate}", runtime)


def under_quota(profiler, load):
    confined = f"taskset 1 sh -c 'echo $$ > {QUOTA}/cgroup.procs; exec {load}'"
    return f"{profiler} -- {confined} && cat {QUOTA}/cpu.stat"


# One fiberprof attaches while the second CPU is offline, and another before it goes offline again.
# Only then does the demo run, on that CPU.
HOTPLUG = f"""
cpu=/sys/devices/system/cpu/cpu1/online; mkfifo /go; exec 3<>/go
await() {{ until grep -qs $1 $2; do sleep 0.2; done; }}
echo 0 >$cpu; {UNEVEN} --wait <&3 >/own & demo=$!; await ready /own
{report("sample")} -p $demo >/report 2>/first & await fiberprof: /first; echo 1 >$cpu
{fiberprof("profile -d 0 --format folded")} -p $demo >/stacks 2>/second & await fiberprof: /second
echo 0 >$cpu; echo 1 >$cpu; for t in $(ls /proc/$demo/task); do taskset -p 2 $t; done
echo >&3; wait; cat /own /report /stacks"""

STEPS = {
    "check": "fiberprof check",
    "demo-exact": f"{report('exact')} -- fiberprof-demo --json --rounds 50 --group a:3:2000:yield",
    "go-exact": f"echo | {report('exact', 'go')} -- loads names",
    **{f"demo-{mode}": f"{report(mode)} -- {UNEVEN}" for mode in ("auto", "sample")},
    **{f"go-{mode}": f"echo | {report(mode, 'go')} -- loads busy 3" for mode in ("auto", "sample")},
    "quota": f"echo +cpu > /sys/fs/cgroup/cgroup.subtree_control; mkdir {QUOTA}; "
    f"echo 20000 100000 > {QUOTA}/cpu.max",
    "demo-quota": under_quota(report("exact"), BUSY),
    # The default budget would buy only a few windows of emulated hooks.
    "go-quota": under_quota(f"echo | {report('sample', 'go')} --budget 50", "loads labels 3"),
}

# These depend less on the kernel's version, so one boot has them.
OLDEST_STEPS = {
    "profile": f"{fiberprof('profile --kernel')} -- fiberprof-demo --duration 0.3",
    "off-cpu": f"{fiberprof('profile --off-cpu')} -- fiberprof-demo --duration 0.3",
    "trace": f"echo | {fiberprof('trace -e sched,os,gc,cpu -o /trace', 'go')} -- loads collect && "
    "fiberprof stats /trace",
    "idle": f"mkfifo /orders; exec 3<>/orders; echo pause >&3; "
    f"{report('auto')} -d 3s -- fiberprof-demo --workers 1 --duration 0 <&3",
    "wrappers": "sleep 999 | loads wrapped-hog >/ready & until [ -s /ready ]; do sleep 1; done; "
    f"sleep 1; {report('exact', 'go')} -d 1s -p $!; kill $!",
    "hotplug": HOTPLUG,
    "child": f"{report('exact')} -- sh -c 'fiberprof-demo --rounds 1 --group brief:1:0:yield; :'",
    "cpu": "fiberprof cpu -- fiberprof-demo --duration 0.3",
    "clock": f"{report('exact', interval='200ms')} -d 2s -- fiberprof-demo --duration 0 | "
    "{ read -r first; date -s 2001-01-01 >&2; echo $first; cat; }",
}

# Nothing can follow, since lockdown cannot be lifted. A container would not see its file either.
LOCKDOWN_STEPS = {
    "lockdown": "mount -t securityfs none /sys/kernel/security && "
    "echo confidentiality >/sys/kernel/security/lockdown && umount /sys/kernel/security",
    **{
        f"locked-{name}": f"unset FIBERPROF_DEBUG; {command}; test $? = 4"
        for name, command in {
            "check": "fiberprof check",
            "report": f"{report('auto')} -- fiberprof-demo",
            "cpu": "fiberprof cpu -- fiberprof-demo",
        }.items()
    },
}


@pytest.fixture(scope="module")
def boot(tmp_path_factory):
    """Boots each kernel once."""
    programs = {"fiberprof": BUILD / "fiberprof-static", DEMO.name: DEMO, "loads": build()}
    files = {f"bin/{name}": path for name, path in programs.items()}
    files |= {path[1:]: path for path in re.findall(r"/\S*lib\S+", output_of("ldd", DEMO))}
    boots = {}

    def boot_once(version):
        if version not in boots:
            steps = STEPS | (OLDEST_STEPS if version == OLDEST else LOCKDOWN_STEPS)
            boots[version] = Boot(version, tmp_path_factory.mktemp("vm"), files, steps)
        return boots[version]

    return boot_once


@pytest.fixture(params=[OLDEST, "6.12"])
def guest(request, boot):
    return boot(request.param)


def own_counts_and_summary(text):
    objects = [json.loads(line) for line in text.splitlines() if line.startswith("{")]
    return objects[0], next(each for each in objects if "schema" in each)


def test_check_passes_and_warns_only_of_single_uprobes(guest):
    assert re.search(r"^ok +threads", guest.printed("check"), re.M)
    assert ("no multi-uprobe links" in guest.printed("check")) == (guest.version == OLDEST)


def test_the_demos_counts_are_exact(guest):
    own, summary = own_counts_and_summary(guest.printed("demo-exact"))
    assert by_id(summary, "slices", "steals") == by_id(own, "slices", "steals")


def test_goroutines_are_counted_and_named(guest):
    own, summary = own_counts_and_summary(guest.printed("go-exact"))
    assert {name: named(summary["groups"], name)["fibers"] for name in own} == own


def test_the_oldest_verifier_keeps_the_walk_through_a_wrapper(boot):
    _, summary = own_counts_and_summary(boot(OLDEST).printed("wrappers"))
    assert named(summary["groups"], "main.wrappedHog")["run_ns"] > 0


@pytest.mark.parametrize("mode", ["auto", "sample"])
def test_the_demos_shares_are_estimated(guest, mode):
    own, summary = own_counts_and_summary(guest.printed(f"demo-{mode}"))

    def share_of_a(rows):
        spent = [row["run_ns"] for row in rows if row["name"] == "a"]
        return sum(spent) / sum(row["run_ns"] for row in rows)

    assert share_of_a(summary["groups"]) == pytest.approx(share_of_a(own["fibers"]), abs=0.15)


@pytest.mark.parametrize("mode", ["auto", "sample"])
def test_a_busy_go_program_is_sampled(guest, mode):
    _, summary = own_counts_and_summary(guest.printed(f"go-{mode}"))
    assert named(summary["groups"], "main.briefTurns")["cpu_ns"] > 0
    assert named(summary["groups"], "main.longTurns")["cpu_ns"] > 0


@pytest.mark.parametrize("load", ["demo", "go"])
def test_a_busy_target_gets_bursts_of_probes_only_where_they_come_off_quickly(guest, load):
    _, sampled = own_counts_and_summary(guest.printed(f"{load}-sample"))
    _, auto = own_counts_and_summary(guest.printed(f"{load}-auto"))
    assert sampled["quality"]["probe_hits"] == 0
    assert (auto["quality"]["probe_hits"] == 0) == (guest.version == OLDEST)


def test_probes_that_would_be_slow_to_come_off_stay_off_an_idle_target_too(boot):
    _, summary = own_counts_and_summary(boot(OLDEST).printed("idle"))

    assert summary["quality"]["probed_fraction"] == 0


@pytest.mark.parametrize(("load", "group"), [("demo", "busy"), ("go", "runtime.main")])
def test_a_cpu_quota_shows_as_throttled_time(guest, load, group):
    printed = guest.printed(f"{load}-quota")
    _, summary = own_counts_and_summary(printed)
    throttled_us = int(re.search(r"throttled_usec (\d+)", printed)[1])

    busy = named(summary["groups"], group)
    assert busy["throttled_ns"] == pytest.approx(0.8 * busy["run_ns"], rel=0.1)
    # The cgroup is also throttled while the program starts.
    assert busy["throttled_ns"] <= 1000 * throttled_us


@pytest.mark.parametrize(
    ("step", "word"),
    [("profile", "[kernel]"), ("off-cpu", "blocker"), ("trace", "gc.pause"), ("cpu", "worker-0")],
)
def test_the_other_commands_work(boot, step, word):
    assert word in boot(OLDEST).printed(step)


def test_a_brief_command_of_busyboxs_shell_is_measured(boot):
    assert '"name":"brief"' in boot(OLDEST).printed("child")


def test_a_step_of_the_wall_clock_changes_no_time(boot):
    lines = boot(OLDEST).printed("clock").splitlines()
    assert any(line.endswith("UTC 2001") for line in lines)
    reports = Reports("\n".join(line for line in lines if line.startswith('{"schema"')))
    assert_reports_hold(reports)
    assert 2 * SECOND <= reports.summary["duration_ns"] < 60 * SECOND
    starts = [interval["start"] for interval in reports.intervals]
    assert len(starts) > 1
    assert starts == sorted(starts)


def test_a_cpu_that_comes_online_is_sampled(boot):
    printed = boot(OLDEST).printed("hotplug")
    own, summary = own_counts_and_summary(printed)
    ran_ns = sum(fiber["run_ns"] for fiber in own["fibers"])
    stacks = Folded("\n".join(re.findall(r"^[ab];.*", printed, re.M)))

    assert summary["quality"]["samples"] > 0
    assert sum(group["cpu_ns"] for group in summary["groups"]) > ran_ns / 3
    assert stacks.ns() > ran_ns / 3


@pytest.mark.parametrize("command", ["check", "report", "cpu"])
def test_lockdown_is_named_and_not_the_kernels_version(boot, command):
    guest = boot("6.12")
    guest.printed("lockdown")
    assert "lockdown" in guest.printed(f"locked-{command}")
    assert "or later" not in guest.printed(f"locked-{command}")
