"""Recording scopes, and reading the result."""

import re
from dataclasses import dataclass

from harness import run


@dataclass
class Scopes:
    """A folded profile: nanoseconds by path, group first, and what was said beside it."""

    paths: dict
    said: str

    @classmethod
    def of(cls, *args):
        done = run("profile", "--scopes", "--format", "folded", *args)
        assert done.returncode == 0, done.stderr
        lines = (line.rpartition(" ") for line in done.stdout.splitlines())
        return cls({path: int(ns) for path, _, ns in lines}, done.stderr)

    def number(self, pattern):
        found = re.search(pattern, self.said)
        assert found, self.said
        return float(found[1])

    def share(self, path, other):
        return self.paths[path] / (self.paths[path] + self.paths[other])


def timed_share(target):
    """Ends a load, and returns the share of its own timings that went to "heavy"."""
    target.tell()
    heavy_ns, light_ns = map(int, target.line().split())
    return heavy_ns / (heavy_ns + light_ns)
