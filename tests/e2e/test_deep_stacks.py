"""Stacks without frame pointers that are deeper than most. test_tokio.py has more."""

from c_targets import build
from harness import run
from profiles import Folded


def test_pages_that_were_never_touched_do_not_end_a_stack(start, tmp_path):
    flags = ["-fomit-frame-pointer", "-fno-stack-clash-protection"]
    target = start(build(tmp_path / "hollow", *flags, "hollow_frame.c"))
    assert target.line() == "ready\n"

    done = run("profile", "-p", target.pid, "-d", "300ms", "--format", "folded")

    stacks = Folded(done.stdout)
    assert stacks.ns("(truncated)") == 0
    assert stacks.ns("main", "hollow", "below") > 0
