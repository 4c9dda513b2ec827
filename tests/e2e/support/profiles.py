"""Reading profiles: folded stacks, and pprof files through `go tool pprof`."""

import re

from go_builds import NEWEST, go


class Folded:
    def __init__(self, text, stderr=""):
        lines = [line.rsplit(" ", 1) for line in text.splitlines()]
        self.stacks = [(stack.split(";"), int(ns)) for stack, ns in lines]
        self.stderr = stderr

    def ns(self, *calls):
        """The weight of the stacks that have these frames in a row."""
        wanted = "".join(f";{name}" for name in calls) + ";"
        return sum(ns for stack, ns in self.stacks if wanted in f";{';'.join(stack)};")


def pprof(path, *args):
    return go(NEWEST, "tool", "pprof", "-symbolize=none", "-unit=ns", *args, path)


def pprof_ns(path, *args):
    top = pprof(path, "-top", "-nodefraction=0", *args)
    return int(re.search(r"accounting for (\d+)", top)[1])
