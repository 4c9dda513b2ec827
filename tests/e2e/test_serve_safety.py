"""What fiberprof serve refuses. Each address is loopback, or in a namespace with no network."""

import base64
import contextlib
import os
import socket
import subprocess
import time
from pathlib import Path

import pytest
import websockets
from c_targets import wait_until
from daemons import UPGRADE, Daemon
from harness import DEMO, FIBERPROF, TIMEOUT_S, Child, need, run

TOKEN = "0123456789abcdef-token"
ROUTES = ["/", "/main.js", "/metrics", "/debug/pprof/profile?seconds=1", "/ws", "/nothing"]


@pytest.fixture(scope="module")
def demo():
    target = Child([DEMO, "--duration", 0, "--group", "w:100:0:sleep=100000"])
    assert target.line() == "running\n"
    yield target
    target.end()


@pytest.fixture(scope="module")
def daemon(demo):
    started = Daemon([demo.pid], "--allow-host", "prof.test", "--runtime", "usdt")
    yield started
    try:
        started.stop()
    finally:
        started.end()


@pytest.fixture
def token_file(tmp_path):
    (tmp_path / "token").write_text(f"{TOKEN}\n")
    (tmp_path / "token").chmod(0o600)
    return tmp_path / "token"


def status_of(daemon, route, headers):
    return daemon.get(route, {**(UPGRADE if route == "/ws" else {}), **headers})[0]


def upgrade_request():
    headers = "".join(f"{name}: {value}\r\n" for name, value in UPGRADE.items())
    return f"GET /ws HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n".encode()


def test_it_listens_on_loopback_and_elsewhere_only_with_a_token(demo, start, token_file):
    alone = [need("unshare"), "--net", FIBERPROF, "serve", "-p", demo.pid, "--runtime", "usdt"]
    for address in (":9747", "0.0.0.0:9747", "[::]:9747"):
        command = [*map(str, alone), "--listen", address]
        done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S)
        assert (done.returncode, "--token-file" in done.stderr) == (2, True)
    for args, address in [
        ((), "127.0.0.1:9747"),
        (("--listen", ":9747", "--token-file", token_file), "0.0.0.0:9747"),
    ]:
        child = start(*alone, *args)
        assert child.line(child.process.stderr) == f"fiberprof: listening on http://{address}\n"


def test_bad_command_lines_name_their_cause(demo, daemon, start, tmp_path):
    (tmp_path / "empty").write_text("\n")
    ended = start("true")
    ended.finish()
    free = ["--listen", "127.0.0.1:0", "--runtime", "usdt"]
    for args, status, words in [
        ([], 2, "--name PATTERN"),
        (["--cgroup", "app"], 2, "from the root"),
        (["-p", demo.pid, "--listen", "9747"], 2, "an address and a port"),
        (["-p", demo.pid, *free, "--token-file", tmp_path / "none"], 2, "No such file"),
        (["-p", demo.pid, *free, "--token-file", tmp_path / "empty"], 2, "holds no token"),
        (["-p", demo.pid, "--listen", f"127.0.0.1:{daemon.port}"], 1, "already in use"),
        (["-p", ended.pid, *free], 3, str(ended.pid)),
        (["-p", start("sleep", 600).pid, *free], 5, "no usdt runtime"),
    ]:
        done = run("serve", *args)
        assert (done.returncode, words in done.stderr) == (status, True), done.stderr


def test_every_route_but_healthz_needs_the_token(demo, serve, token_file):
    daemon = serve([demo.pid], "--token-file", token_file, "--runtime", "usdt")

    def basic(password):
        return f"Basic {base64.b64encode(f'anyone:{password}'.encode()).decode()}"

    wrong = [f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN}x", "Bearer ", TOKEN, basic("x"), "Basic !"]
    for route in ROUTES:
        assert status_of(daemon, route, {}) == 401
        assert {status_of(daemon, route, {"Authorization": value}) for value in wrong} == {401}
    assert daemon.get("/healthz") == (200, b"ok\n")
    for value in (f"Bearer {TOKEN}", basic(TOKEN)):
        assert status_of(daemon, "/metrics", {"Authorization": value}) == 200
        with daemon.stream(extra_headers={"Authorization": value}) as stream:
            assert stream.receive()["pid"] == demo.pid


def test_other_sites_pages_are_kept_out(daemon):
    for route in ROUTES:
        for headers in [
            {"Host": "other.test"},
            {"Host": "localhost.other.test", "Origin": "http://localhost.other.test"},
            {"Origin": "http://other.test"},
            {"Origin": "http://127.0.0.1:1"},
            {"Origin": "null"},
        ]:
            assert status_of(daemon, route, headers) == 403, (route, headers)
        link = status_of(daemon, route, {"Sec-Fetch-Site": "cross-site"})
        assert link == (200 if route == "/" else 403)
    for host in ("localhost:1234", "[::1]:80", "PROF.test"):
        assert status_of(daemon, "/metrics", {"Host": host, "Origin": f"https://{host}"}) == 200
    with daemon.stream(origin=daemon.url) as stream:
        assert stream.receive()["type"] == "interval"
    with daemon.ask("/").getresponse() as page:
        assert page.headers["Content-Security-Policy"].startswith("default-src 'self'")
        assert b"<title>fiberprof" in page.read()


def test_no_request_reaches_a_process_that_was_not_selected(demo, daemon, start):
    other = start(DEMO, "--duration", 0, "--group", "w:1:0:sleep=100000")
    assert other.line() == "running\n"
    assert daemon.get(f"/debug/pprof/profile?seconds=1&pid={other.pid}")[0] == 404
    assert daemon.get(f"/ws?pid={other.pid}", UPGRADE)[0] == 404
    with daemon.stream("?reports=0") as stream:
        for message in ({"type": "scope"}, {"type": "sample_scopes", "hz": 10}):
            stream.send({**message, "pid": other.pid})
            assert "only the command line" in stream.receive(type="error")["message"]
    assert daemon.scrape().pids() == {demo.pid}


def test_bad_requests_get_an_error_that_names_the_cause(daemon):
    profile = "/debug/pprof/profile"
    for request, status, words in [
        ((f"{profile}?seconds=301",), 400, "from 1 to 300"),
        ((f"{profile}?pid=-1",), 400, "pid must be"),
        ((f"{profile}?format=svg",), 400, "pprof, folded or tree"),
        (("/ws",), 400, "WebSocket"),
        (("/metrics", {"Connection": "Upgrade", "Upgrade": "h2c"}), 400, "HTTP/1.1"),
        (("/metrics", {}, "POST"), 405, "GET"),
        (("/metrics", {"Origin": "x" * 600}), 431, "too long"),
        (("/" + "a" * 600,), 431, "too long"),
        (("/../../etc/passwd",), 404, "/metrics"),
    ]:
        code, body = daemon.get(*request)
        assert (code, words in body.decode()) == (status, True), body
    assert daemon.get("/metrics", method="HEAD") == (200, b"")

    with daemon.stream("?reports=0") as stream:
        for message, words in [
            ("{", "one JSON object"),
            (b"\xff\x00", "one JSON object"),
            ({"type": "sample_scopes", "hz": 100_001}, "1 to 100000"),
            (['{"type":', '"scope"}'], "has entered no scope"),
        ]:
            stream.send(message)
            assert words in stream.receive(type="error")["message"]


def test_input_after_a_request_keeps_neither_the_answer_nor_the_daemon_waiting(daemon):
    def main_thread_s():
        return int(Path(f"/proc/{daemon.pid}/schedstat").read_text().split()[0]) / 1e9

    head = b"GET /debug/pprof/profile?seconds=1&format=folded HTTP/1.1\r\nHost: localhost\r\n"
    for rest in (b"\r\n" + head + b"\r\n", b"Content-Length: 9\r\n\r\nsome"):
        before_s = main_thread_s()
        with daemon.connect() as bare, bare.makefile("rb") as answer:
            bare.sendall(head + rest)
            daemon.scrape_until(lambda scrape: scrape.sum("daemon_jobs"))
            bare.sendall(b"more")
            assert answer.readline() == b"HTTP/1.1 200 OK\r\n"
        assert main_thread_s() - before_s < 0.3, "it spins"
        daemon.scrape_until(lambda scrape: not scrape.sum("daemon_jobs"))


def test_a_websocket_that_says_too_much_is_closed(daemon):
    for messages, code in [(["x" * 513], 1009), ([""] * 1000, 1008)]:
        with daemon.stream("?reports=0") as stream:
            with contextlib.suppress(websockets.ConnectionClosed):
                for message in messages:
                    stream.send(message)
            with pytest.raises(websockets.ConnectionClosed) as closed:
                stream.receive(type="none")
            assert closed.value.rcvd.code == code


def test_websockets_and_requests_beyond_the_limits_are_refused_at_once(demo, serve):
    daemon = serve([demo.pid], "--runtime", "usdt", interval="1s")
    descriptors = len(os.listdir(f"/proc/{daemon.pid}/fd"))
    with contextlib.ExitStack() as held:
        sockets = [held.enter_context(daemon.connect()) for _ in range(65)]
        for bare in sockets:
            bare.sendall(upgrade_request())
        answers = [bare.recv(12) for bare in sockets]
        assert sorted(answers) == [b"HTTP/1.1 101"] * 64 + [b"HTTP/1.1 503"]

    def is_limited():
        asked = [daemon.ask("/icon.svg") for _ in range(50)]
        return 429 in [connection.getresponse().status for connection in asked]

    wait_until(lambda: len(os.listdir(f"/proc/{daemon.pid}/fd")) < descriptors + 20)
    wait_until(is_limited)
    assert daemon.get("/healthz")[0] == 200


@pytest.mark.quiet
def test_a_client_beyond_128_accepted_ones_is_refused_at_once(start, serve):
    # With this many series, a client that does not read holds its connection.
    groups = [word for i in range(64) for word in ("--group", f"{i:090}:1:0:sleep=50000")]
    targets = [start(DEMO, "--duration", 0, *groups) for _ in range(2)]
    assert [target.line() for target in targets] == ["running\n"] * 2
    daemon = serve([target.pid for target in targets], "--mode", "exact", "--max-groups", 64)
    daemon.scrape_until(lambda scrape: len(scrape.text) > 1_200_000)
    with contextlib.ExitStack() as held:
        for _ in range(128):
            bare = held.enter_context(daemon.connect())
            bare.sendall(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert bare.recv(12) == b"HTTP/1.1 200"
        assert held.enter_context(daemon.connect()).recv(12) == b"HTTP/1.1 503"


@pytest.mark.parametrize("path", [None, "/healthz", "/metrics"])
def test_clients_without_the_token_cannot_lock_a_scraper_out(demo, serve, token_file, path):
    daemon = serve([demo.pid], "--token-file", token_file, "--runtime", "usdt")
    headers = {"Authorization": f"Bearer {TOKEN}"}
    with contextlib.ExitStack() as held, daemon.stream(extra_headers=headers) as stream:
        for _ in range(300):
            bare = held.enter_context(daemon.connect())
            if path:
                bare.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
                assert bare.recv(12) in (b"HTTP/1.1 200", b"HTTP/1.1 401")
        assert daemon.get("/metrics", headers)[0] == 200
        assert daemon.get("/healthz")[0] == 200
        stream.send({"type": "none"})
        assert stream.receive(type="error")["status"] == 400


def test_stalled_clients_are_dropped_and_delay_nobody(demo, serve):
    daemon = serve([demo.pid], "--runtime", "usdt", "--top", 0, "--mode", "exact")
    with daemon.connect() as deaf, daemon.connect() as mute, daemon.stream() as stream:
        deaf.sendall(upgrade_request())
        mute.sendall(b"GET /metrics HTTP/1.1\r\nHost: local")
        lengths_ns, deadline = [], time.monotonic() + TIMEOUT_S
        while daemon.scrape().sum("daemon_dropped_clients_total") < 2:
            assert time.monotonic() < deadline
            lengths_ns.append(stream.receive(type="interval")["duration_ns"])
        # Each of the two is waited for for five seconds.
        assert sum(lengths_ns) > 3e9 > max(lengths_ns)
        for bare in (deaf, mute):
            wait_until(lambda bare=bare: bare.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR))
        assert stream.receive()["pid"] == demo.pid
