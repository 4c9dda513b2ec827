"""`stats` and `convert` on what Crystal's own tracing writes."""

import json
import os
import re
from collections import Counter
from types import SimpleNamespace

import pytest
from c_targets import output_of
from crystal_builds import build
from harness import TARGETS, named, run
from trace_files import timeline

SOURCE = TARGETS / "crystal" / "traced.cr"


@pytest.fixture(scope="module", params=["1.14", "1.21"])
def traced(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("crystal") / "trace"
    program = build("-Dtracing", source=SOURCE, version=request.param)
    environment = {**os.environ, "CRYSTAL_TRACE": "all", "CRYSTAL_TRACE_FILE": str(path)}
    own = json.loads(output_of(program, env=environment))
    is_parallel = request.param == "1.21"
    return SimpleNamespace(text=path.read_text(), is_parallel=is_parallel, **own)


def values(text, op, key):
    return [int(value) for value in re.findall(rf"^{op} .* {key}=(\d+)", text, re.M)]


def stats(text, *args):
    done = run("stats", "-", "--format", "json", *args, input=text)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_stats_counts_every_line_in_its_own_units(traced):
    result = stats(traced.text)
    events = result["events"]

    lines = Counter(line.split()[0] for line in traced.text.splitlines())
    assert {op: event["count"] for op, event in events.items()} == lines
    assert result["skipped_lines"] == 0
    malloc = events["gc.malloc"]
    assert malloc["size_bytes"]["total"] == sum(values(traced.text, "gc.malloc", "size"))
    assert malloc["duration_ns"]["max"] == max(values(traced.text, "gc.malloc", "duration"))
    if not traced.is_parallel:
        return
    assert events["evloop.run"]["count"] > 0
    for op in ("sched.stole", "sched.enqueue"):
        assert events[op]["size_bytes"] is None
        assert events[op]["size_fibers"]["total"] == sum(values(traced.text, op, "size"))
    # Each job was stolen once: a steal's size leaves out the fiber that it names.
    assert events["sched.stole"]["size_fibers"]["total"] + lines["sched.stole"] == traced.jobs
    assert re.search(
        r"^sched\.stole [^B]* fibers$", run("stats", "-", input=traced.text).stdout, re.M
    )


def test_stats_names_each_fiber(traced):
    fibers = stats(traced.text, "--by", "fiber", "--top", 0)["fibers"]

    for name in ["loner", *(f"job {i} of a batch" for i in range(traced.jobs))]:
        assert named(fibers, name)["events"]["sched.sleep"]["count"] == 4


def test_a_fiber_at_a_finished_ones_address_is_another():
    names = ["job 7 for=1", "job 7", "job 7 ", "loner for=1", "loner\r", "?"]
    text = "".join(f"sched.sleep 1 thread=0x1:? fiber=0x20:{name}\n" for name in names)

    fibers = stats(text, "--by", "fiber")["fibers"]
    counts = [(each["id"], each["name"], each["events"]["sched.sleep"]["count"]) for each in fibers]
    assert counts == [("0x20", "job 7", 3), ("0x20", "loner", 2), ("0x20", None, 1)]


def test_a_spawn_at_a_finished_fibers_address_is_another_even_with_its_name():
    spawn = "sched.spawn 1 thread=0x1:? fiber=0x10:main fiber=0x20:job\n"
    sleep = "sched.sleep 2 thread=0x1:? fiber=0x20:job for=1\n"

    fibers = stats(spawn + sleep * 3 + spawn + sleep, "--by", "fiber")["fibers"]

    counts = [(each["name"], *(op["count"] for op in each["events"].values())) for each in fibers]
    assert counts == [("job", 3), ("main", 2), ("job", 1)]


def test_a_timeline_has_each_slice_steal_and_collection(traced):
    events = timeline(traced.text)
    slices = [event for event in events if event.get("cat") == "slice"]
    counts = Counter(each["name"] for each in slices)

    for name in ["loner", *(f"job {i} of a batch" for i in range(traced.jobs))]:
        assert counts[name] == traced.slices_each
    assert not any(name.endswith(":loop") for name in counts)
    assert not any("shortened" in each["args"] for each in slices)
    loner = [each for each in slices if each["name"] == "loner"]
    for before, after in zip(loner, loner[1:]):
        assert before["args"]["reason"] != "timer" or after["start"] - before["end"] > 900_000

    marks = [e["end"] - e["start"] for e in events if e.get("cat") == "gc" and e["name"] == "mark"]
    assert marks == values(traced.text, "gc.collect:mark", "duration")
    assert sum(event["name"] == "collection" for event in events) == len(marks)

    threads = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    steals = [threads[e["tid"]] for e in events if e["name"] == "steal" and e["ph"] in "sf"]
    in_trace = re.findall(r"^sched\.stole \d+ thread=\w+:(\S+) .* from=(\S+)", traced.text, re.M)
    assert list(zip(steals[1::2], steals[::2])) == in_trace
    assert bool(steals) == traced.is_parallel


def test_a_line_that_crystal_cut_is_skipped_with_the_one_that_it_ran_into(traced):
    first, rest = traced.text.split("\n", 1)
    cut = f"gc.malloc 1 thread=0x1:? fiber=0x2:{'long ' * 100}"[:512]

    result = stats(f"{cut}{first}\n{rest}")
    assert (result["events"], result["skipped_lines"]) == (stats(rest)["events"], 1)


def test_there_is_no_profile_to_convert_it_to(traced):
    done = run("convert", "-", "--format", "folded", input=traced.text)

    assert (done.returncode, done.stdout) == (1, "")
    assert "Crystal's own trace" in done.stderr
    assert "--format timeline" in done.stderr


def test_fibers_with_a_counter_in_their_names_are_one_group():
    program = build("-Dtracing", source=SOURCE, version="1.14")
    done = run("--mode", "exact", "-i", 0, "--format", "json", "--", program)
    assert done.returncode == 0, done.stderr

    own, summary = json.loads(re.search(r"^{.*", done.stderr, re.M)[0]), json.loads(done.stdout)
    jobs = named(summary["groups"], "job * of a batch")
    assert (jobs["fibers"], jobs["slices"]) == (own["jobs"], own["jobs"] * own["slices_each"])
