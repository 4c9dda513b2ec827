"""Linux 6.1 under emulation: a stricter verifier, single uprobes, and throttled run queues."""

import json
import re
import shutil
import subprocess

import pytest
from c_targets import by_id, output_of
from go_builds import build
from harness import DEMO, FIBERPROF, TOOLCHAINS, missing, named, need

BOOT_TIMEOUT_S = 600
REPORT = "fiberprof --format json -i 0 --top 0"
BUSY = "fiberprof-demo --pin --workers 1 --duration 4 --group busy:1:0:never"
QUOTA = "/sys/fs/cgroup/quota"

STEPS = {
    "check": "fiberprof check",
    "demo": f"{REPORT} --mode exact -- fiberprof-demo --json --rounds 50 --group a:3:2000:yield",
    "go": f"echo | {REPORT} --mode exact -- loads names",
    "sampled": f"echo | {REPORT} -- loads busy 1",
    "quota": f"echo +cpu > /sys/fs/cgroup/cgroup.subtree_control; mkdir {QUOTA}; "
    f"echo 20000 100000 > {QUOTA}/cpu.max; {REPORT} --mode exact -- "
    f"taskset 1 sh -c 'echo $$ > {QUOTA}/cgroup.procs; exec {BUSY}' && cat {QUOTA}/cpu.stat",
    "profile": "fiberprof profile --kernel -- fiberprof-demo --duration 0.3",
    "off-cpu": "fiberprof profile --off-cpu -- fiberprof-demo --duration 0.3",
    "trace": "echo | fiberprof trace -e sched,os,gc,cpu -o /trace -- loads collect && "
    "fiberprof stats /trace",
    "cpu": "fiberprof cpu -- fiberprof-demo --duration 0.3",
}

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t cgroup2 cgroup /sys/fs/cgroup
mount -t devtmpfs dev /dev
export PATH=/bin FIBERPROF_DEBUG=1
{steps}
poweroff -f
"""


def make_initramfs(root):
    programs = {"busybox": need("busybox"), "fiberprof": FIBERPROF, "loads": build()}
    files = {f"bin/{name}": path for name, path in {**programs, DEMO.name: DEMO}.items()}
    files |= {path[1:]: path for path in re.findall(r"/\S*lib\S+", output_of("ldd", FIBERPROF))}
    for folder in ("proc", "sys", "dev"):
        (root / folder).mkdir(parents=True)
    for name, path in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / name)
    steps = (f'({step}) >/out 2>&1; echo "\n@{name} $?"; cat /out' for name, step in STEPS.items())
    (root / "init").write_text(INIT.format(steps="\n".join(steps)))
    (root / "init").chmod(0o755)
    names = "\n".join(str(path.relative_to(root)) for path in root.rglob("*"))
    command = [need("cpio"), "--quiet", "-o", "-H", "newc", "-O", root.with_suffix(".cpio")]
    subprocess.run(command, cwd=root, input=names, text=True, check=True)
    return root.with_suffix(".cpio")


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    """Boots once, and gives what a step printed, provided that it succeeded."""
    kernel = next(TOOLCHAINS.glob("linux-6.1/boot/vmlinuz-*"), None) or missing("Linux 6.1")
    initramfs = make_initramfs(tmp_path_factory.mktemp("vm") / "root")
    command = [need("qemu-system-x86_64"), "-m", "1024", "-smp", "2", "-nic", "none", "-no-reboot"]
    command += ["-nographic", "-kernel", kernel, "-initrd", initramfs]
    command += ["-append", "console=ttyS0 loglevel=0 panic=-1"]
    console = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=BOOT_TIMEOUT_S
    ).stdout
    parts = re.split(r"^@(\S+) (\d+)$", console, flags=re.M)
    results = {name: rest for name, *rest in zip(parts[1::3], parts[2::3], parts[3::3])}

    def output(name):
        assert name in results, console
        status, text = results[name]
        assert status == "0", text
        return text

    return output


def own_counts_and_summary(text):
    objects = [json.loads(line) for line in text.splitlines() if line.startswith("{")]
    return objects[0], next(each for each in objects if "schema" in each)


def test_check_passes_and_warns_of_single_uprobes(printed):
    assert "no multi-uprobe links" in printed("check")


def test_the_demos_counts_are_exact(printed):
    own, summary = own_counts_and_summary(printed("demo"))
    assert by_id(summary, "slices", "steals") == by_id(own, "slices", "steals")


def test_goroutines_are_counted_and_named(printed):
    own, summary = own_counts_and_summary(printed("go"))
    assert {name: named(summary["groups"], name)["fibers"] for name in own} == own


def test_a_busy_target_gets_no_probes_in_the_default_mode(printed):
    _, summary = own_counts_and_summary(printed("sampled"))
    assert summary["quality"]["probe_hits"] == 0
    assert named(summary["groups"], "main.briefTurns")["cpu_ns"] > 0


def test_a_cpu_quota_shows_as_throttled_time(printed):
    _, summary = own_counts_and_summary(printed("quota"))
    busy = named(summary["groups"], "busy")
    assert busy["throttled_ns"] == pytest.approx(0.8 * busy["run_ns"], rel=0.1)


@pytest.mark.parametrize(
    ("step", "word"),
    [("profile", "[kernel]"), ("off-cpu", "blocker"), ("trace", "gc.pause"), ("cpu", "worker-0")],
)
def test_the_other_commands_work(printed, step, word):
    assert word in printed(step)
