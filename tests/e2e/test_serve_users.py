"""Which local users may read what from a daemon that has no token."""

import contextlib
import os
import shutil

import go_builds
import pytest
from c_targets import build
from daemons import UPGRADE

ALICE, BOB, SUDOER, NOBODY = 54321, 54322, 54323, 65534
USDT = ("--runtime", "usdt")
PROFILE = "/debug/pprof/profile?seconds=1"


@contextlib.contextmanager
def acting_as(user):
    """Sockets that are made meanwhile are that user's."""
    os.seteuid(user)
    try:
        yield
    finally:
        os.seteuid(0)


def status_for(user, daemon, route, headers=None):
    with acting_as(user):
        return daemon.get(route, UPGRADE if route.startswith("/ws") else headers)[0]


def stream_for(user, daemon, query=""):
    with acting_as(user):
        return daemon.stream(query)


@pytest.fixture
def told(start, public):
    """Starts a target with scopes, as a user."""
    program = build(public / "told", "scopes/told.c")
    program.chmod(0o755)

    def start_as(user, path=program):
        target = start(path, user=user)
        assert target.line() == "ready\n"
        return target.pid

    return start_as


def test_a_stranger_gets_only_health_and_metrics(told, serve):
    pid = told(0)
    daemon = serve([pid], *USDT)
    for route in ("/", "/ws", f"/ws?pid={pid}", PROFILE, f"{PROFILE}&pid={pid}"):
        assert status_for(NOBODY, daemon, route) == 403, route
    with acting_as(NOBODY):
        assert f"user {NOBODY} may not read" in daemon.get("/")[1].decode()
        assert daemon.get("/healthz") == (200, b"ok\n")
        assert daemon.scrape().pids() == {pid}


def test_each_owner_gets_their_own_targets_and_the_sudo_caller_all(told, serve):
    alices, bobs, roots = told(ALICE), told(BOB), told(0)
    daemon = serve([alices, bobs, roots], *USDT, env={**os.environ, "SUDO_UID": str(SUDOER)})

    for route in ("/", f"/ws?pid={alices}", PROFILE):
        assert status_for(ALICE, daemon, route) in (101, 200), route
    with stream_for(ALICE, daemon) as stream:
        assert {stream.receive()["pid"] for _ in range(9)} == {alices}
        stream.send({"type": "scope"})
        assert stream.receive(type="scope")["paths"][0]["tid"] == alices
        for pid in (bobs, roots):
            assert status_for(ALICE, daemon, f"/ws?pid={pid}") == 403
            assert status_for(ALICE, daemon, f"{PROFILE}&pid={pid}") == 403
            for message in ({"type": "scope"}, {"type": "sample_scopes", "hz": 10}):
                stream.send({**message, "pid": pid})
                assert stream.receive(type="error", pid=pid)["status"] == 403

    for user in (0, SUDOER):
        with stream_for(user, daemon) as stream:
            for pid in (alices, bobs, roots):
                stream.receive(type="interval", pid=pid)
                stream.send({"type": "scope", "pid": pid})
                assert stream.receive(type="scope", pid=pid)["paths"]


def test_a_process_that_the_kernel_hides_from_its_user_stays_hidden(told, serve, public):
    shutil.copy(public / "told", unreadable := public / "unreadable")
    unreadable.chmod(0o711)
    pid = told(ALICE, unreadable)
    with acting_as(ALICE), pytest.raises(PermissionError):
        os.open(f"/proc/{pid}/mem", os.O_RDONLY)
    assert status_for(ALICE, serve([pid], *USDT), "/ws") == 403


def test_metrics_with_label_values_are_not_for_strangers(load, serve):
    target = load(go_builds.build(go_builds.MIDDLE), "labels", 0.1)
    daemon = serve([target.pid], "--runtime", "go", "--group-by", "label:route")
    assert status_for(NOBODY, daemon, "/metrics") == 403
    assert status_for(NOBODY, daemon, "/healthz") == 200
    assert daemon.scrape().pids() == {target.pid}


def test_the_token_alone_decides_where_there_is_one(told, serve, tmp_path):
    (tmp_path / "token").write_text(token := "0123456789abcdef")
    daemon = serve([told(ALICE)], *USDT, "--token-file", tmp_path / "token")
    assert status_for(ALICE, daemon, PROFILE) == 401
    assert status_for(NOBODY, daemon, PROFILE, {"Authorization": f"Bearer {token}"}) == 200
