"""Names with ids in them, from a load of ours and from a Helidon server under wrk."""

import json
import re
from collections import Counter

import pytest
from harness import Profiler, named, need, run
from jvm_builds import NEWEST, OLDEST, start_shop
from profiles import Folded

GROUPS = {"[*] http2 socket", "order * to s3", "接続* 🚀"}
MORE_THAN_THE_TABLE_HOLDS = 5000
SOCKETS = "[*] WebServer socket"
CONNECTIONS = 200


@pytest.mark.parametrize("options", [[], ["--agent"]], ids=["plain", "agent"])
def test_ids_are_folded_before_they_can_fill_the_table(java, attach, options):
    load = java(NEWEST, "Connections", MORE_THAN_THE_TABLE_HOLDS)
    profiler = attach(load.pid, "-i", 0, *options)
    own = load.run()
    summary = profiler.interrupt().summary

    assert {g["name"]: g["fibers"] for g in summary["groups"]} == dict.fromkeys(GROUPS, own["each"])
    assert summary["quality"]["ungrouped_fibers"] == 0


def test_profiles_traces_and_dumps_have_the_same_groups(java, children, tmp_path):
    load = java(OLDEST, "Connections", 300, 1_000_000)
    children.append(profile := Profiler("profile", "-p", load.pid, "--format", "folded"))
    children.append(trace := Profiler("trace", "-p", load.pid, "-o", tmp_path / "trace"))
    own = load.run()
    roots = {stack[0] for stack, _ in Folded(*profile.stop()).stacks}
    trace.stop()
    dump = json.loads(run("dump", "-p", load.pid, "--format", "json", "--top", 0).stdout)

    assert roots - {"(no fiber)"} == GROUPS
    runs = re.findall(r'^sched\.run .*name="([^"]*)"', (tmp_path / "trace").read_text(), re.M)
    assert set(runs) == GROUPS
    assert Counter(f["name"] for f in dump["fibers"]) == dict.fromkeys(GROUPS, own["lasting"])


def test_one_bug_in_a_helidon_server_is_one_finding(java, attach, start):
    server, url = start_shop(java)
    start(need("wrk"), "--threads=1", f"--connections={CONNECTIONS}", "--duration=60s", url)
    while server.run()["requests"] < 5 * CONNECTIONS:
        pass
    summary = attach(server.pid, "-d", "3s", mode="auto").reports().summary

    sockets = named(summary["groups"], SOCKETS)
    assert summary["groups"][0] == sockets
    assert len(summary["groups"]) < 5
    assert sockets["fibers"] > CONNECTIONS / 10
    pinned = [each for each in summary["findings"] if each["kind"] == "blocking_in_fiber"]
    assert [each["subject"] for each in pinned] == [SOCKETS]
