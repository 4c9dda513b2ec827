"""Booting one of Debian's kernels under QEMU's software emulation, to run shell commands there."""

import re
import shutil
import subprocess

import pytest
from harness import TOOLCHAINS, missing, need

BOOT_TIMEOUT_S = 900
# With a host thread for each CPU, QEMU 7.2 can go on running an int3 that the guest has since
# overwritten. A kernel patches its own code that way whenever a tracepoint is switched, and then
# traps for ever.
TWO_CPUS = ["-smp", "2", "-accel", "tcg,thread=single"]
# Retpolines and the zeroing of each allocation are slow to emulate. Neither changes what the
# verifier accepts from root.
NO_HARDENING = "mitigations=off init_on_alloc=0"

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t cgroup2 cgroup /sys/fs/cgroup
mount -t devtmpfs dev /dev
export PATH=/bin FIBERPROF_DEBUG=1
{steps}
poweroff -f
"""


def make_initramfs(root, files, steps):
    for folder in ("proc", "sys", "dev"):
        (root / folder).mkdir(parents=True)
    for name, path in {"bin/busybox": need("busybox"), **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / name)
    lines = (f'({step}) >/out 2>&1; echo "\n@{name} $?"; cat /out' for name, step in steps.items())
    (root / "init").write_text(INIT.format(steps="\n".join(lines)))
    (root / "init").chmod(0o755)
    names = "\n".join(str(path.relative_to(root)) for path in root.rglob("*"))
    command = [need("cpio"), "--quiet", "-o", "-H", "newc", "-O", root.with_suffix(".cpio")]
    subprocess.run(command, cwd=root, input=names, text=True, check=True)
    return root.with_suffix(".cpio")


def console_of(command):
    try:
        return subprocess.check_output(
            command, stdin=subprocess.DEVNULL, text=True, timeout=BOOT_TIMEOUT_S
        )
    except subprocess.TimeoutExpired as timeout:
        ended = re.findall(rb"^@(\S+) \d+", timeout.output or b"", flags=re.M)
        pytest.fail(f"the guest hangs after these steps: {b' '.join(ended).decode()}")


class Boot:
    """One boot, with `files` by their paths in the guest, which runs each of `steps` in turn."""

    def __init__(self, version, folder, files, steps):
        images = TOOLCHAINS.glob(f"linux-{version}/boot/vmlinuz-*")
        kernel = next(images, None) or missing(f"Linux {version}")
        command = [need("qemu-system-x86_64"), "-m", "1024", *TWO_CPUS, "-nic", "none"]
        command += ["-no-reboot", "-nographic", "-kernel", kernel]
        command += ["-initrd", make_initramfs(folder / "root", files, steps)]
        command += ["-append", f"console=ttyS0 loglevel=0 panic=-1 {NO_HARDENING}"]
        self.version = version
        self.console = console_of(command)
        parts = re.split(r"^@(\S+) (\d+)$", self.console, flags=re.M)
        self.results = {name: rest for name, *rest in zip(parts[1::3], parts[2::3], parts[3::3])}

    def printed(self, step):
        """What a step printed, provided that it succeeded."""
        assert step in self.results, self.console
        status, text = self.results[step]
        assert status == "0", text
        return text
