"""fiberprof serve: its figures, streams and profiles."""

import json
import os
import subprocess
import time
import urllib.parse

import go_builds
import pytest
import websockets
from c_targets import EXIT, PARKED, build, own_sum, perform, play, start_demo, wait_until
from daemons import Scrape
from harness import DEMO, named, need
from inspection import switch_hooks
from servers import Prometheus
from subjects import SUBJECTS

USDT = ("--runtime", "usdt")  # one adapter loads sooner than all
HOSTILE = '<script>"a\\b"\n}'


def promtool_accepts(scrape):
    command = [need("promtool"), "check", "metrics"]
    done = subprocess.run(command, input=scrape.text, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def caught_up(daemon, pid):
    """A scrape that covers all that has happened so far."""
    with daemon.stream(f"?pid={pid}") as stream:
        for _ in range(3):
            stream.receive(type="interval")
    return daemon.scrape()


@pytest.mark.quick
def test_each_target_has_its_own_exact_counts_under_one_hook(start, serve, load):
    rounds = (100, 200, 300)
    demos = [start_demo(start, "--rounds", n, "--group", "w:3:20:yield") for n in rounds]
    go = load(go_builds.build(), "collect")
    pids = [target.pid for target in (*demos, go)]
    daemon = serve(pids, "--mode", "exact")
    for demo in demos:
        demo.tell()
    counts = [json.loads(demo.line()) for demo in demos]

    for demo, own in zip(demos, counts):
        scrape = caught_up(daemon, demo.pid)
        slices, labels = own_sum(own, "w", "slices"), {"pid": demo.pid, "process": DEMO.name}
        assert scrape.sum("slices_total", group="w", **labels) == slices
        assert scrape.sum("worker_slices_total", **labels) == slices
        assert scrape.sum("slice_duration_seconds_count", group="w", **labels) == slices
    assert scrape.sum("target_info", pid=go.pid, runtime="go") == 1
    assert scrape.sum("lost_events_total") == 0
    assert switch_hooks(daemon.pid) == 1
    promtool_accepts(scrape)
    daemon.stop()


def test_targets_whose_fibers_are_listed_in_turn_keep_their_own(crystal, serve):
    """Crystal's BPF half has one list for all targets."""
    counts = {}
    for count in (3000, 4000, 5000):
        target = crystal("release")
        target.run("park", count)
        counts[target.pid] = count
    daemon = serve(list(counts), "--mode", "exact", "--runtime", "crystal")

    def fibers(scrape):
        return {pid: scrape.sum("fibers", pid=pid, group="on channel") for pid in counts}

    assert (
        daemon.scrape_until(lambda scrape: fibers(scrape) == counts).sum("lost_events_total") == 0
    )


def test_tokio_targets_whose_tasks_have_the_same_ids_keep_their_own(start, serve):
    """Tokio's BPF half has one table of hints, by id, for all targets."""
    rounds = {SUBJECTS["tokio"].start(start): count for count in (200, 300)}
    daemon = serve([target.pid for target in rounds], "--mode", "exact", "--runtime", "tokio")
    for target, count in rounds.items():
        target.tell(f"count {count}")
    for target, count in rounds.items():
        target.line()
        scrape = caught_up(daemon, target.pid)
        assert scrape.sum("slices_total", pid=target.pid, group="load::yielder") == 10 * (count + 1)


def test_the_agent_goes_on_counting_after_a_profile(java, serve):
    target = java(21, "Yields", 5, 10)
    daemon = serve([target.pid], "--agent", "--mode", "exact", "--runtime", "jvm")
    assert "with the agent" in daemon.said[-1]
    assert daemon.get("/debug/pprof/profile?seconds=1")[0] == 200
    slices = target.run()["slices"]
    scrape = caught_up(daemon, target.pid)
    assert scrape.sum("slices_total", group="yielder") == slices
    assert scrape.sum("queued_seconds_total", group="yielder") > 0


def test_prometheus_finds_the_demos_cpu_share(start, children, serve, tmp_path):
    groups = ["--group", "heavy:3:1000:yield", "--group", "light:1:1000:yield"]
    demo = start(DEMO, "--workers", 1, "--duration", 0, *groups)
    assert demo.line() == "running\n"
    daemon = serve([demo.pid], *USDT)
    children.append(prometheus := Prometheus(daemon, tmp_path))
    query = prometheus.sum

    def cpu(labels=""):
        return f"sum(increase(fiberprof_cpu_seconds_total{{{labels}}}[5m]))"

    # Enough samples for a tenth, however little of the CPU the demo gets.
    grown = "max_over_time({0}[5m]) - min_over_time({0}[5m])".format("fiberprof_cpu_seconds_total")
    wait_until(lambda: query(f"sum({grown})") > 1.2)
    share = query(cpu("group='heavy'") + " / " + cpu())
    assert share == pytest.approx(0.75, rel=0.1)
    assert query("min_over_time(up[5m])") == 1


def test_counters_never_go_backwards_when_the_mode_changes(start, serve):
    demo = start(DEMO, "--workers", 1, "--duration", 0, "--group", "spin:4:5:yield")
    assert demo.line() == "running\n"
    daemon = serve([demo.pid], *USDT)
    last = {}

    def is_in(mode):
        def check(scrape):
            for name, labels, value in scrape.samples:
                key = (name, *labels.items())
                if name.endswith(("_total", "_bucket", "_count", "_sum")):
                    assert value >= last.get(key, 0), key
                    last[key] = value
            return scrape.sum("mode", mode=mode) and scrape.sum("slices_total")

        return check

    assert daemon.scrape_until(is_in("burst")).sum("estimated", metric="run_ns") == 1
    demo.tell("pause")
    calm = daemon.scrape_until(is_in("exact"))
    demo.tell("resume")
    busy = daemon.scrape_until(is_in("burst"))
    assert busy.sum("run_seconds_total") > calm.sum("run_seconds_total")
    promtool_accepts(busy)


def test_groups_are_capped_and_their_names_stay_text(puppet, serve):
    daemon = serve([puppet.pid], *USDT, "--mode", "exact", "--max-groups", 3)
    names = [urllib.parse.quote(HOSTILE), "bad%FF", "bad%FE", "third"]
    perform(puppet, ";".join(f"run 1 {name}; stop 1 {EXIT}" for name in names))
    caught_up(daemon, puppet.pid)
    perform(puppet, ";".join(f"run 1 late{i}; stop 1 {EXIT}" for i in range(40)))
    scrape = caught_up(daemon, puppet.pid)

    slices = {labels["group"]: value for labels, value in scrape.select("slices_total")}
    assert slices == {HOSTILE: 1, "bad\ufffd": 2, "third": 1, "(other)": 40}
    assert scrape.sum("ungrouped_fibers_total") == 40
    assert not any("fiber" in labels for _, labels, _ in scrape.samples)
    promtool_accepts(scrape)


def test_a_group_that_turns_hot_late_gets_series_of_its_own(puppet, serve):
    daemon = serve([puppet.pid], *USDT, "--mode", "exact")
    perform(puppet, ";".join(f"run 1 early{i}; stop 1 {EXIT}" for i in range(50)))
    caught_up(daemon, puppet.pid)
    perform(puppet, f"run 2 late; stop 2 {PARKED}; run 3 late; stop 3 {PARKED}")
    cold = caught_up(daemon, puppet.pid)
    assert cold.sum("slices_total", group="(other)") == cold.sum("ungrouped_fibers_total") == 2

    perform(puppet, "run 2 late")
    daemon.scrape_until(lambda scrape: scrape.sum("run_seconds_total", group="late"))
    perform(puppet, f"stop 2 {PARKED}")
    before = caught_up(daemon, puppet.pid)
    perform(puppet, ";".join([f"run 3 late; stop 3 {PARKED}"] * 7))
    after = caught_up(daemon, puppet.pid)
    for group, slices in [("late", 7), ("(other)", 0)]:
        first, last = (scrape.sum("slices_total", group=group) for scrape in (before, after))
        assert last - first == slices
    assert len(after.select("slices_total")) == 50 + 1
    assert after.sum("ungrouped_fibers_total") == 2


def test_a_large_scrape_and_a_large_report_reach_a_slow_reader_whole(puppet, serve):
    daemon = serve([puppet.pid], *USDT, "--mode", "exact", "--max-groups", 900, "--top", 0)
    perform(
        puppet, ";".join(f"run {i + 1} {'g' * 60}{i}; stop {i + 1} {PARKED}" for i in range(900))
    )
    with daemon.stream() as stream:
        assert len(stream.receive(groups_total=900)["groups"]) == 900
    with daemon.connect() as bare, bare.makefile("rb") as answer:
        bare.sendall(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n")
        head, _, body = answer.read().partition(b"\r\n\r\n")
    assert f"Content-Length: {len(body)}\r\n" in head.decode()
    assert len(body) > 2_000_000
    assert Scrape(body.decode()).sum("slices_total") == 900


def test_reports_are_streamed_and_one_targets_end_leaves_the_other(start, serve):
    first, second = (start_demo(start, "--rounds", 50, "--group", "w:2:20:yield") for _ in "12")
    stranger = start("sleep", 600)
    daemon = serve([first.pid, second.pid], *USDT, "-p", stranger.pid, "--mode", "exact")
    daemon.wait_for(f"left out process {stranger.pid}: no usdt runtime")
    assert daemon.scrape().sum("targets_left_out") == 1
    assert daemon.scrape().sum("target_refused", pid=stranger.pid, process="sleep") == 1
    stranger.end()

    with daemon.stream() as everything, daemon.stream(f"?pid={second.pid}") as only_second:
        slices = own_sum(play(first), "w", "slices")
        first.end()
        summed = 0
        while (report := everything.receive(pid=first.pid))["type"] == "interval":
            summed += report["totals"]["slices"]
        assert summed == named(report["groups"], "w")["slices"] == slices
        assert daemon.scrape().pids() == {second.pid}

        slices = own_sum(play(second), "w", "slices")
        second.end()
        while (report := only_second.receive())["type"] == "interval":
            assert report["pid"] == second.pid
        assert report["totals"]["slices"] == slices
        with pytest.raises(websockets.ConnectionClosedOK):
            only_second.receive()
    daemon.finish()
    assert daemon.process.returncode == 0


def test_a_target_is_followed_through_exec(start, serve, tmp_path):
    told = build(tmp_path / "told", "scopes/told.c")
    target = start(told, DEMO, "--wait")
    assert target.line() == "ready\n"
    daemon = serve([target.pid], *USDT)
    target.tell("exec")
    daemon.wait_for(rf"attached to {DEMO.name} \(pid {target.pid}\)")
    ((labels, _),) = daemon.scrape().select("target_info")
    assert labels["process"] == DEMO.name


@pytest.mark.quiet
@pytest.mark.usefixtures("awake_cpus")
def test_scopes_come_once_or_at_the_rate_asked_for(start, serve, tmp_path):
    target = start(build(tmp_path / "told", "scopes/told.c"))
    assert target.line() == "ready\n"
    daemon = serve([target.pid], *USDT)

    def rate_of(hz, scopes, count):
        """Samples a second by our own clock, over `count` batches."""
        stream.send({"type": "sample_scopes", "pid": target.pid, "hz": hz})
        stream.receive(type="scope_samples", hz=hz)
        # The sampler misses rounds while the host has taken its core, so it has three tries.
        for _ in range(3):
            samples, began_s = 0, time.monotonic()
            for batch in (stream.receive(type="scope_samples", hz=hz) for _ in range(count)):
                offsets = [offset for offset, _ in batch["samples"]]
                assert offsets == sorted(offsets)
                assert all(0 <= offset <= batch["duration_ns"] for offset in offsets)
                assert all(batch["paths"][at]["scopes"] == scopes for _, at in batch["samples"])
                assert len(offsets) == batch["rounds"]
                samples += len(offsets)
            if (rate := samples / (time.monotonic() - began_s)) == pytest.approx(hz, rel=0.1):
                break
        return rate

    # So that it gets a core on a busy machine. Threads that it starts from now on inherit this.
    os.sched_setscheduler(daemon.pid, os.SCHED_FIFO, os.sched_param(1))
    with daemon.stream("?reports=0") as stream:
        stream.send({"type": "scope"})
        (path,) = stream.receive(type="scope", pid=target.pid)["paths"]
        assert (path["tid"], path["scopes"]) == (target.pid, ["main", "first"])
        assert rate_of(200, ["main", "first"], 10) == pytest.approx(200, rel=0.1)

        target.tell()
        assert target.line() == "ready\n"
        assert rate_of(5000, ["main", '<"next">'], 10) == pytest.approx(5000, rel=0.1)
        with daemon.stream("?reports=0") as greedy:
            greedy.send({"type": "sample_scopes", "hz": 100_000})
            assert "95000 are left" in greedy.receive(type="error", status=429)["message"]
        stream.send({"type": "sample_scopes", "hz": 0})
        daemon.scrape_until(lambda scrape: scrape.sum("daemon_jobs") == 0)


def test_pprof_pulls_a_profile(load, serve, tmp_path, monkeypatch):
    target = load(go_builds.build(), "busy", 600)
    target.tell()
    daemon = serve([target.pid], "--mode", "sample", "--runtime", "go")
    url = f"/debug/pprof/profile?pid={target.pid}"

    monkeypatch.setenv("PPROF_TMPDIR", str(tmp_path))
    pprof = ["tool", "pprof", "-top", "-timeout=60", f"{daemon.url}{url}&seconds=1"]
    top = go_builds.go(go_builds.NEWEST, *pprof)
    assert "main.briefTurns" in top
    assert "main.longTurns" in top

    abandoned = daemon.ask(f"{url}&seconds=300")
    daemon.scrape_until(lambda scrape: scrape.sum("daemon_connections") == 2)
    assert daemon.get(url)[0] == 429
    assert switch_hooks(daemon.pid) <= 1
    abandoned.close()
    daemon.scrape_until(lambda scrape: scrape.sum("daemon_jobs") == 0)

    status, body = daemon.get(f"{url}&seconds=1&format=tree")
    assert status == 200
    assert ["main.longTurns", "group"] in json.loads(body)["names"]
