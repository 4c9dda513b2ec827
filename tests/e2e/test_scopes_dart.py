"""The Dart package of scopes."""

from pathlib import Path

import pytest
from c_targets import output_of
from dart_builds import build, command
from harness import ROOT, TARGETS
from scope_profiles import Scopes, timed_share

LOADS, PORTABLE = (TARGETS / "dart" / "scopes" / f"{name}.dart" for name in ("loads", "portable"))
PACKAGE = (ROOT / "sdk" / "dart" / "lib",)
KEEP = "-Dfiberprof.scopes=true"


@pytest.fixture
def running(start):
    def start_load(name, form="aot"):
        program = [build(LOADS, KEEP, imports=PACKAGE)] if form == "aot" else command("run", LOADS)
        target = start(*program, name)
        assert target.line() == "ready\n"
        return target

    return start_load


@pytest.mark.quiet
@pytest.mark.parametrize("form", ["aot", "jit"])
def test_the_split_is_the_programs_own(running, form):
    target = running("split", form)
    scopes = Scopes.of("-p", target.pid, "-d", 1, "-F", 10_000)
    share = scopes.share("main;request;heavy", "main;request;light")
    assert share == pytest.approx(timed_share(target), abs=0.03)
    assert "await" not in scopes.said


@pytest.mark.quiet
def test_no_scope_is_charged_for_what_runs_during_its_await(running):
    target = running("awaits")
    scopes = Scopes.of("-p", target.pid, "-d", 1, "-F", 10_000)
    assert set(scopes.paths) <= {"main;heavy", "main;wrapped"}
    assert scopes.paths.get("main;wrapped", 0) < 0.01e9
    assert scopes.paths["main;heavy"] / 1e9 == pytest.approx(timed_share(target), abs=0.05)
    assert "open across an await: 1, such as held" in scopes.said


def test_a_withdrawn_scope_is_named_though_no_sample_met_it(running):
    # It is open for about a thousandth of the time, and there are twenty samples.
    scopes = Scopes.of("-p", running("awaits").pid, "-d", "200ms", "-F", 100)
    assert "open across an await: 1, such as held" in scopes.said


def test_exceptions_leave_and_misuse_is_counted(running):
    target = running("misuse")
    assert target.line() == "holding\n"
    scopes = Scopes.of("-p", target.pid, "-d", "50ms")
    assert set(scopes.paths) == {f"main;näme;{'deep;' * 55}(too deep)"}
    assert scopes.number(r"too deep to be named.*: (\d+)") == 100 - 56
    assert scopes.number(r"Leaves without an entry.*: (\d+)") == 4
    target.tell()
    assert target.line() == "0 0\n"


def test_each_isolate_has_its_own_stack_until_it_ends(running):
    target = running("isolates")
    assert target.line() == "holding\n"
    assert set(Scopes.of("-p", target.pid, "-d", "50ms").paths) == {"main;here", "second;there"}
    assert set(Scopes.of("-p", target.pid, "-d", "50ms", "--group=second").paths) == {
        "second;there"
    }
    assert Path(f"/proc/{target.pid}/maps").read_text().count("fiberprof-scopes") == 1


def test_a_release_build_has_no_trace_of_scopes_unless_it_keeps_them():
    stripped, kept = (build(PORTABLE, *flags, imports=PACKAGE) for flags in ([], [KEEP]))
    assert output_of(stripped) == output_of(kept) == "42\n"
    for trace in (b"fiberprof-scopes", b"an entered scope", b"a measured scope"):
        assert trace in kept.read_bytes()
        assert trace not in stripped.read_bytes()


def test_on_the_web_they_do_nothing():
    script = build(PORTABLE, KEEP, form="js", imports=PACKAGE)
    assert output_of("node", script) == "42\n"
    assert "fiberprof-scopes" not in script.read_text()
