"""Choosing groups with --group, and telling groups with long names apart in text."""

import json
import re
from urllib.parse import quote

import pytest
from c_targets import EXIT, perform
from harness import DEMO, Profiler, run
from profiles import Folded
from screens import Screen
from trace_files import Trace

CONN, HTTP2_CONN, SOCKET = "http.(*conn).serve", "http.(*http2conn).serve", "[*] web socket"
# The exact name comes last, when the pattern that it is has matched another already.
NAMES = [HTTP2_CONN, SOCKET, "cache.evict", CONN]
CHOICES = [
    ("http.*", {CONN, HTTP2_CONN}),
    (CONN, {CONN}),
    (SOCKET, {SOCKET}),
    ("[*] web*", {SOCKET}),
    ("[b-d]ache.evic?", {"cache.evict"}),
]
TEAMS = ["billing", "mail", "search"]
LONG_NAME = "example.org/shop/{}/internal/platform/scheduling/workers.(*Pool).startWorker.func1"


def each_in_turn(names):
    return ";".join(
        f"run {n} {quote(name)}; spin 100; stop {n} {EXIT}" for n, name in enumerate(names, 1)
    )


def start_groups(start, names, action):
    demo = start(DEMO, "--duration=0", "--workers=1", *(f"--group={n}:1:{action}" for n in names))
    assert demo.line() == "running\n"
    return demo


@pytest.mark.parametrize(("pattern", "wanted"), [*CHOICES[:2], ("absent*", set())])
def test_a_profile_keeps_the_exact_name_or_else_what_matches(puppet, children, pattern, wanted):
    options = ["-p", puppet.pid, "--group", pattern, "-F", 999, "--format", "folded"]
    children.append(profiler := Profiler("profile", *options))
    perform(puppet, each_in_turn(NAMES))
    profile = Folded(*profiler.stop())

    assert {stack[0] for stack, _ in profile.stacks} == wanted
    assert ("no sample matched --group" in profile.stderr) == (not wanted)


@pytest.mark.parametrize(("pattern", "wanted"), [*CHOICES, ("absent*", set())])
def test_a_trace_does_the_same(start, pattern, wanted):
    demo = start_groups(start, NAMES, "10:sleep=5000")
    done = run("trace", "-p", demo.pid, "-d", "200ms", "--group", pattern)

    assert {line["name"] for line in Trace(done.stdout).of("sched.stop")} == wanted
    assert ("no event matched --group" in done.stderr) == (not wanted)


def test_a_trace_says_so_if_the_exact_name_comes_too_late(puppet, children):
    children.append(tracer := Profiler("trace", "-p", puppet.pid, "--group", CONN))
    perform(puppet, each_in_turn([HTTP2_CONN]))
    while not tracer.line().startswith("sched.stop"):
        pass
    perform(puppet, each_in_turn([CONN, HTTP2_CONN]))
    rest, stderr = tracer.stop()

    assert re.findall(r'^sched\.stop .*name="?([^" \n]*)', rest, re.M) == [CONN]
    assert "left out from here on" in stderr


@pytest.mark.parametrize(("pattern", "wanted"), [*CHOICES[:2], ("absent*", set())])
def test_a_dump_does_the_same(start, pattern, wanted):
    demo = start_groups(start, NAMES, "10:sleep=5000")
    done = run("dump", "-p", demo.pid, "-d", "200ms", "--group", pattern, "--format", "json")

    assert sorted(f["name"] for f in json.loads(done.stdout)["fibers"]) == sorted(wanted)
    assert ("no fiber matched --group" in done.stderr) == (not wanted)


def test_the_daemons_profiles_do_the_same(start, serve):
    daemon = serve([start_groups(start, NAMES, "1000:yield").pid], "--runtime", "usdt")
    route = "/debug/pprof/profile?seconds=1&format=folded&group="

    code, body = daemon.get(route + quote("http.*"))
    assert (code, {stack[0] for stack, _ in Folded(body.decode()).stacks}) == (200, CHOICES[0][1])
    code, body = daemon.get(route + "absent")
    assert (code, b"no sample matched" in body) == (404, True)


def test_shortened_names_keep_the_part_in_which_they_differ(start, children):
    demo = start_groups(start, [LONG_NAME.format(team) for team in TEAMS], "10000:block=20000")
    report = run("-p", demo.pid, "-d", "1s", "-i", 0).stdout
    profile = run("profile", "-p", demo.pid, "-d", "1s", "-F", 999).stdout
    trace = run("trace", "-p", demo.pid, "-d", "300ms").stdout
    stats = run("stats", "-", "--by", "fiber", input=trace).stdout
    children.append(screen := Screen("top", "-p", demo.pid))

    for team in TEAMS:
        assert re.search(rf"^…{team}….*func1 ", report, re.M), report
        assert re.search(rf"blocking_in_fiber: …{team}….*func1$", report, re.M), report
        assert f"…{team}…" in profile
        assert f"…{team}…" in stats
        screen.until(rf"^…{team}….*func1 ")
