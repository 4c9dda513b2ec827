"""CPU quotas, under cgroup v1 or v2."""

import os
from pathlib import Path

import pytest


def cpu_hierarchy():
    """Where the cpu controller is mounted, and whether that is cgroup v2."""
    for line in Path("/proc/self/mounts").read_text().splitlines():
        _, place, kind, options, *_ = line.split()
        if kind == "cgroup" and "cpu" in options.split(","):
            return Path(place), False
        if kind == "cgroup2" and "cpu" in Path(place, "cgroup.subtree_control").read_text().split():
            return Path(place), True
    pytest.skip("no cgroup hierarchy has the cpu controller")


class Cgroups:
    """A new cgroup and a child of it."""

    def __init__(self):
        root, self.is_v2 = cpu_hierarchy()
        self.parent = root / f"fiberprof-test-{os.getpid()}"
        self.own = self.parent / "own"
        self.parent.mkdir()
        if self.is_v2:
            (self.parent / "cgroup.subtree_control").write_text("+cpu")
        self.own.mkdir()

    def limit(self, cgroup, quota_us):
        (cgroup / ("cpu.max" if self.is_v2 else "cpu.cfs_quota_us")).write_text(str(quota_us))

    def throttled_ns(self, cgroup):
        stat = dict(line.split() for line in (cgroup / "cpu.stat").read_text().splitlines())
        return int(stat["throttled_usec"]) * 1000 if self.is_v2 else int(stat["throttled_time"])
