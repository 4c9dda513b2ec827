"""A real systemd as PID 1 of a set of namespaces, with no units but a test's."""

import os
import subprocess
from pathlib import Path

from c_targets import output_of, wait_until
from harness import Child, missing, need
from inspection import only_child

SYSTEMD = Path("/usr/lib/systemd/systemd")
NAMESPACES = ["--pid", "--mount", "--net", "--uts", "--ipc", "--cgroup"]

# Runs in the new root's folder. The host's /usr, /sys and /proc/sys are read-only there.
BOOT = f"""
mount --bind . . && cd "$PWD"
mkdir -p usr proc sys dev etc run tmp var/tmp none old
ln -s usr/bin usr/sbin usr/lib usr/lib64 .
mount --bind -o ro /usr usr
mount --bind -o ro local usr/local
mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro sys sys
mount -t cgroup2 cgroup sys/fs/cgroup
mount -t tmpfs -o mode=755 dev dev
cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty dev
ln -s pts/ptmx dev
pivot_root . old
umount -l /old
exec setpriv --bounding-set=-sys_time,-sys_module,-sys_boot env -i container=test \\
    SYSTEMD_UNIT_PATH=/units SYSTEMD_GENERATOR_PATH=/none {SYSTEMD} --unit=basic.target
"""


def unified_hierarchy():
    mounts = (line.split() for line in Path("/proc/self/mounts").read_text().splitlines())
    places = (Path(place) for _, place, kind, *_ in mounts if kind == "cgroup2")
    return next(places, None) or missing("cgroup v2")


class Systemd(Child):
    """`root` becomes its root, `root/units` has its units, and `root/local` is its /usr/local."""

    def __init__(self, root):
        if not SYSTEMD.exists():
            missing("systemd")
        for target in ("sysinit", "basic"):
            (root / f"units/{target}.target").write_text("[Unit]\n")
        self.cgroup = unified_hierarchy() / f"fiberprof-test-systemd-{os.getpid()}"
        self.cgroup.mkdir()
        join = ["sh", "-ec", 'echo $$ > "$0/cgroup.procs"; exec "$@"', self.cgroup]
        unshare = [need("unshare"), *NAMESPACES, "--fork", "--kill-child"]
        super().__init__([*join, *unshare, "sh", "-ec", f"echo; {BOOT}"], cwd=root, umask=0o022)
        try:
            self.line()
            self.enter = [need("nsenter"), f"--target={only_child(self.pid)}", *NAMESPACES]
            wait_until(self._is_up)
        except BaseException:
            self.end()
            raise

    def _is_up(self):
        assert self.process.poll() is None, self.finish()
        command = [*self.enter, "test", "-S", "/run/systemd/private", "-a", "-d", "/units"]
        return subprocess.run(command).returncode == 0

    def run(self, *command):
        return output_of(*self.enter, *command)

    def threads_of(self, unit):
        """By their ids outside the namespace."""
        threads = self.cgroup / "system.slice" / unit / "cgroup.threads"
        return [int(tid) for tid in threads.read_text().split()]

    def end(self):
        super().end()
        wait_until(lambda: "populated 0" in (self.cgroup / "cgroup.events").read_text())
        for folder, _, _ in os.walk(self.cgroup, topdown=False):
            os.rmdir(folder)
