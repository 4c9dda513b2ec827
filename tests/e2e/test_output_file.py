"""The file of -o: untouched until there is output, and a failure to write it is never silent."""

import subprocess
from pathlib import Path

import pytest
from harness import DEMO, FIBERPROF, TIMEOUT_S, Profiler, need, run

OLD = "precious\n" * 10_000
TRACE = Path(__file__).parent / "traces" / "version1.trace"
LAUNCHERS = {
    "report": [],
    "profile": ["profile"],
    "trace": ["trace"],
    "scopes": ["profile", "--scopes"],
    "cpu": ["cpu"],
}
BRIEFLY = ["--", DEMO, "--duration=0.1", "--group=a:1:100:yield"]
WRITERS = {
    "report": BRIEFLY,
    "profile": ["profile", *BRIEFLY],
    "trace": ["trace", *BRIEFLY],
    "cpu": ["cpu", *BRIEFLY],
    "stats": ["stats", TRACE],
    "convert": ["convert", "--format=timeline", TRACE],
}


def is_kept(path):
    return path.read_text() == OLD


def with_output(args, path):
    at = args.index("--") if "--" in args else len(args)
    return [*args[:at], "-o", path, *args[at:]]


@pytest.mark.parametrize(
    ("command", "program", "status"),
    [
        *((command, "/no/such/program", 1) for command in LAUNCHERS),
        *((command, "true", 5) for command in LAUNCHERS if command != "cpu"),
    ],
)
def test_a_command_that_cannot_be_measured_leaves_no_mark(tmp_path, command, program, status):
    (old := tmp_path / "old").write_text(OLD)
    (link := tmp_path / "link").symlink_to("absent")
    modified_ns = old.stat().st_mtime_ns

    for path in (old, link if command == "report" else tmp_path / "new"):
        assert run(*LAUNCHERS[command], "-o", path, "--", program).returncode == status

    assert sorted(tmp_path.iterdir()) == [link, old]
    assert (is_kept(old), old.stat().st_mtime_ns) == (True, modified_ns)


def test_a_wait_for_a_runtime_that_ends_in_vain_keeps_the_file(start, tmp_path):
    (old := tmp_path / "old").write_text(OLD)

    assert run("-p", start("cat").pid, "--children", "-d", "100ms", "-o", old).returncode == 5
    assert is_kept(old)


def test_a_profile_that_is_killed_keeps_the_last_one(puppet, tmp_path):
    (old := tmp_path / "old").write_text(OLD)

    Profiler("profile", "-p", puppet.pid, "-o", old).end()

    assert is_kept(old)


@pytest.mark.parametrize("command", WRITERS)
def test_output_replaces_all_of_a_longer_file(tmp_path, command):
    (old := tmp_path / "old").write_text(OLD * 10)

    assert run(*with_output(WRITERS[command], old)).returncode == 0
    assert old.stat().st_size > 0
    assert "precious" not in old.read_text()


def test_an_empty_result_replaces_the_file_too(puppet, tmp_path):
    (old := tmp_path / "old.folded").write_text(OLD)

    assert run("profile", "-p", puppet.pid, "-d", "50ms", "-o", old).returncode == 0
    assert old.read_text() == ""


@pytest.mark.parametrize("command", [*LAUNCHERS.values(), ["dump"]], ids=[*LAUNCHERS, "dump"])
def test_a_bad_path_fails_before_the_target_is_looked_at(tmp_path, command):
    done = run(*command, "-p", 2**31 - 1, "-o", path := tmp_path / "absent" / "file")

    assert done.returncode == 1
    assert f"cannot write to {path}: No such file" in done.stderr


def test_a_bad_path_starts_no_command(tmp_path):
    done = run("-o", tmp_path / "absent" / "file", "--", "touch", tmp_path / "ran")

    assert (done.returncode, list(tmp_path.iterdir())) == (1, [])


@pytest.mark.parametrize("command", WRITERS)
def test_a_full_device_is_a_failure(command):
    done = run(*with_output(WRITERS[command], "/dev/full"))

    assert done.returncode == 1
    assert "No space left" in done.stderr


@pytest.mark.parametrize("command", ["report", "trace", "stats"])
def test_a_failure_that_shows_only_at_the_close_is_reported(tmp_path, command):
    """As on NFS, where a quota is checked when the file is closed."""
    (path := tmp_path / "file").touch()
    strace = [need("strace"), "-o", "/dev/null", "-P", path, "-e", "inject=close:error=EDQUOT"]
    # LeakSanitizer does not work under a debugger.
    unchecked = ["sh", "-c", 'ASAN_OPTIONS="$ASAN_OPTIONS:detect_leaks=0" exec "$@"', "sh"]
    words = [*unchecked, *strace, FIBERPROF, *with_output(WRITERS[command], path)]

    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, timeout=TIMEOUT_S)

    assert done.returncode == 1
    assert f"cannot write to {path}: Disk quota exceeded" in done.stderr
