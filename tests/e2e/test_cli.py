"""What people and scripts rely on: streams, signals, formats, exit codes and messages."""

import csv
import json
import os
import pty
import pwd
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import DEMO, FIBERPROF, ROOT, TIMEOUT_S, Profiler, Reports, named, need, run

NOBODY = pwd.getpwnam("nobody")
REFERENCE = ROOT / "docs" / "reference.md"
LIGHT_LOAD = ("--group", "polite:4:100:sleep=5000")
BRIEF_LOAD = ("--group", "brief:3:100:yield", "--rounds", 7)
HOSTILE_NAME = '=cmd|"a",b\n\033[2J\u009b日本語'


@pytest.fixture
def start_demo(start):
    def start_running(*load):
        child = start(DEMO, "--duration", 0, *load)
        assert child.line() == "running\n"
        return child

    return start_running


@pytest.fixture
def demo(start_demo):
    return start_demo(*LIGHT_LOAD)


def output_of(*args, **options):
    result = run(*args, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def run_as_nobody(public, *args):
    return subprocess.run(
        [public / FIBERPROF.name, *map(str, args)],
        user=NOBODY.pw_uid,
        group=NOBODY.pw_gid,
        extra_groups=[],
        capture_output=True,
        text=True,
        timeout=TIMEOUT_S,
    )


def run_without_btf(*args):
    hide = 'mount -t tmpfs none /sys/kernel/btf && exec "$@"'
    command = [need("unshare"), "--mount", "sh", "-c", hide, "sh", FIBERPROF, *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S)


def assert_refused(result, status, *words):
    assert result.returncode == status, result.stderr
    assert result.stdout == ""
    [line] = result.stderr.splitlines()
    assert line.startswith("fiberprof: ")
    for word in words:
        assert word in line


def terminal_output(start, *args, **environment):
    """What fiberprof writes to a pseudo-terminal."""
    inherited = {key: value for key, value in os.environ.items() if key != "NO_COLOR"}
    ours, theirs = pty.openpty()
    start(FIBERPROF, *args, stdout=theirs, env={**inherited, "TERM": "xterm", **environment})
    os.close(theirs)
    output = b""
    with open(ours, "rb", buffering=0) as terminal:
        try:
            while chunk := terminal.read(4096):
                output += chunk
        except OSError:  # how a pseudo-terminal says that its other end was closed
            pass
    return output.decode()


def test_json_streams_through_jq_while_the_target_runs(demo, start, attach):
    profiler = attach(demo.pid, "-i", "100ms")
    jq = start(need("jq"), "--unbuffered", "-r", ".type", stdin=profiler.process.stdout)
    assert [jq.line() for _ in range(3)] == ["interval\n"] * 3
    profiler.process.send_signal(signal.SIGINT)
    assert jq.finish()[0].endswith("interval\nsummary\n")


def test_a_closed_pipe_ends_the_run_quietly(demo, start, attach):
    profiler = attach(demo.pid, "-i", "100ms")
    head = start("head", "-1", stdin=profiler.process.stdout)
    profiler.process.stdout.close()
    assert json.loads(head.line())["pid"] == demo.pid
    assert profiler.process.wait(TIMEOUT_S) == 0
    assert profiler.line(profiler.process.stderr) == ""


@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM", "exit"])
def test_the_last_partial_interval_and_the_summary_are_printed(demo, attach, ending):
    profiler = attach(demo.pid, "-i", "1h")
    time.sleep(0.3)
    if ending == "exit":
        demo.tell("end")
    else:
        profiler.process.send_signal(getattr(signal, ending))
    reports = profiler.reports()
    [interval] = reports.intervals
    assert named(interval["groups"], "polite")["run_ns"] > 0
    assert interval["totals"]["slices"] == reports.summary["totals"]["slices"]


def test_intervals_sum_to_the_summary(demo, attach):
    reports = attach(demo.pid, "-i", "100ms", "-d", "600ms").reports()
    assert len(reports.intervals) >= 2
    assert sum(i["duration_ns"] for i in reports.intervals) == reports.summary["duration_ns"]
    for metric in ("run_ns", "slices", "steals", "queued_ns", "parked_ns"):
        parts = [interval["totals"][metric] for interval in reports.intervals]
        assert sum(parts) == reports.summary["totals"][metric], metric
    assert reports.summary["totals"]["slices"] > 0


def test_interval_zero_gives_the_summary_alone_after_the_duration(demo, attach):
    reports = attach(demo.pid, "-i", 0, "-d", "300ms").reports()
    assert reports.intervals == []
    assert reports.summary["duration_ns"] >= 300e6
    assert demo.process.poll() is None


def test_top_cuts_rows_in_sort_order_and_leaves_the_totals_whole():
    load = ("--group", "few:1:2000:yield", "--group", "many:5:10:yield", "--rounds", 7)
    options = ("--mode", "exact", "--format", "json", "--sort", "slices", "--top", 1)
    summary = Reports(output_of(*options, "--", DEMO, *load)).summary
    assert [group["name"] for group in summary["groups"]] == ["many"]
    assert (len(summary["fibers"]), summary["fibers_total"]) == (1, 6)
    assert summary["totals"]["slices"] == 6 * 7


def test_output_goes_to_the_file_and_nowhere_else(demo, tmp_path):
    path = tmp_path / "report.json"
    assert output_of("-p", demo.pid, "-d", "200ms", "--format", "json", "-o", path) == ""
    assert Reports(path.read_text()).summary["pid"] == demo.pid


def test_output_that_cannot_be_written_is_a_failure(demo, tmp_path):
    path = tmp_path / "absent" / "report"
    assert_refused(run("-p", demo.pid, "-d", "100ms", "-o", path), 1, str(path))
    full = run("-p", demo.pid, "-d", "100ms", "-o", "/dev/full")
    assert full.returncode == 1
    assert "No space left" in full.stderr


def test_csv_has_a_row_for_each_fiber():
    text = output_of("--mode", "exact", "--format", "csv", "--by", "fiber", "--", DEMO, *BRIEF_LOAD)
    rows = list(csv.DictReader(text.splitlines(), strict=True))
    assert {row["type"] for row in rows} == {"interval", "summary"}
    summary = [(row["name"], row["slices"]) for row in rows if row["type"] == "summary"]
    assert summary == [("brief", "7")] * 3


def test_a_hostile_name_is_harmless_in_every_format(start_demo):
    demo = start_demo("--group", f"{HOSTILE_NAME}:2:100:sleep=5000")
    options = ("-p", demo.pid, "--mode", "exact", "-i", 0, "-d", "300ms", "--format")
    outputs = {form: output_of(*options, form) for form in ("text", "json", "csv")}
    for text in outputs.values():
        assert text.replace("\n", "").isprintable()
    assert named(Reports(outputs["json"]).summary["groups"], HOSTILE_NAME)
    [row] = csv.DictReader(outputs["csv"].splitlines(), strict=True)
    assert row["name"].startswith('\'=cmd|"a",b')


@pytest.mark.parametrize("by", ["group", "fiber", "worker"])
def test_text_fits_100_columns(start_demo, by):
    demo = start_demo("--group", f"example.org/{'long/' * 10}pkg.serve:4:100:sleep=5000")
    text = output_of("-p", demo.pid, "--mode", "exact", "-d", "300ms", "--by", by)
    assert by.upper() in text
    assert by == "worker" or "pkg.serve" in text
    assert max(len(line) for line in text.splitlines()) <= 100
    assert "\033" not in text


def test_a_terminal_gets_colour_unless_no_color_is_set(demo, start):
    options = ("-p", demo.pid, "--mode", "exact", "-d", "200ms")
    assert "\033[" in terminal_output(start, *options)
    plain = terminal_output(start, *options, NO_COLOR="1")
    assert "polite" in plain
    assert "\033" not in plain


def test_a_command_is_followed_through_exec_from_its_first_fiber():
    command = ("sh", "-c", 'exec "$@"', "sh", DEMO, *BRIEF_LOAD)
    summary = Reports(output_of("--mode", "exact", "--format", "json", "--", *command)).summary
    group = named(summary["groups"], "brief")
    assert (group["fibers"], group["slices"]) == (3, 3 * 7)


def test_a_commands_failure_is_the_exit_status():
    result = run("--", DEMO, "--no-such-option")
    assert result.returncode == subprocess.run([DEMO, "--no-such-option"]).returncode != 0
    assert run("--", "sh", "-c", "exit 42").returncode == 42


def test_a_command_that_another_terminates_has_failed_but_not_one_that_we_do(children):
    command = ("--format", "json", "-i", "100ms", "--", DEMO, "--duration", 60, *LIGHT_LOAD)
    children.append(profiler := Profiler(*command))
    os.kill(json.loads(profiler.line())["pid"], signal.SIGTERM)
    profiler.finish()
    assert profiler.process.returncode == 128 + signal.SIGTERM
    assert run("-d", "200ms", *command).returncode == 0


def test_the_proc_of_another_pid_namespace_is_not_believed():
    command = [need("unshare"), "--pid", "--fork", FIBERPROF, "--", DEMO, "--rounds", "1"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S)
    assert_refused(result, 4, "/proc", "--mount-proc")


def test_a_command_runs_as_the_user_who_called_sudo(public):
    sudo = {"SUDO_UID": NOBODY.pw_uid, "SUDO_GID": NOBODY.pw_gid, "SUDO_USER": NOBODY.pw_name}
    environment = {**os.environ, **{key: str(value) for key, value in sudo.items()}}
    command = ("sh", "-c", 'id -u; id -G; exec "$@"', "sh", public / DEMO.name, *BRIEF_LOAD)
    lines = output_of("--", *command, env=environment).splitlines()
    assert lines[:2] == [str(NOBODY.pw_uid), str(NOBODY.pw_gid)]


def test_a_commands_output_moves_aside_only_where_it_would_corrupt_ours(tmp_path):
    command = ("--", "sh", "-c", 'echo hello; exec "$@"', "sh", DEMO, *BRIEF_LOAD)
    result = run("--format", "json", *command)
    assert "hello\n" in result.stderr
    assert Reports(result.stdout).summary["runtime"] == "usdt"
    assert output_of("--format", "json", "-o", tmp_path / "report", *command) == "hello\n"
    assert output_of(*command).startswith("hello\n")


def test_a_command_that_does_not_exist_is_named():
    result = run("--", "no-such-program")
    assert result.returncode != 0
    assert_refused(result, result.returncode, "no-such-program")


def test_a_command_without_a_runtime_is_no_success():
    assert_refused(run("--", "true"), 5, "runtime")


def test_a_missing_process_is_named():
    pid = Path("/proc/sys/kernel/pid_max").read_text().strip()  # ids stay below it
    assert_refused(run("-p", pid), 3, pid)


def test_missing_privilege_is_told_to_use_sudo(demo, public):
    assert_refused(run_as_nobody(public, "-p", demo.pid), 4, "sudo")


def test_root_without_a_capability_is_not_told_to_use_sudo(demo):
    command = [need("setpriv"), "--bounding-set=-sys_ptrace", FIBERPROF, "-p", str(demo.pid)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S)
    assert_refused(result, 4, "CAP_SYS_PTRACE", "container")


def test_missing_btf_names_the_kernel_option(demo):
    assert_refused(run_without_btf("-p", demo.pid), 4, "CONFIG_DEBUG_INFO_BTF")


def test_a_process_without_a_runtime_is_refused(start):
    assert_refused(run("-p", start("sleep", 600).pid), 5, "runtime")


def test_a_mistyped_option_gets_a_suggestion():
    assert_refused(run("-p", 1, "--fromat", "json"), 2, "--format")


def test_the_attached_line_comes_once_and_only_on_standard_error(demo, children):
    children.append(Profiler("-p", demo.pid, "-i", "100ms", "-d", "300ms"))
    stdout, later_stderr = children[-1].finish()
    assert "Summary" in stdout
    assert "attached" not in stdout + later_stderr


def test_check_passes_here_and_names_the_targets_runtime(demo):
    assert "BTF" in output_of("check")
    assert "usdt" in output_of("check", "-p", demo.pid)


def test_check_fails_with_the_fix_and_the_exit_code_of_a_real_run(start, public):
    for result, status, fix in [
        (run_as_nobody(public, "check"), 4, "sudo"),
        (run_without_btf("check"), 4, "CONFIG_DEBUG_INFO_BTF"),
        (run("check", "-p", start("sleep", 600).pid), 5, "runtime"),
    ]:
        assert result.returncode == status
        assert fix in result.stdout + result.stderr


@pytest.mark.parametrize("command", [(), ("profile",), ("check",)])
def test_help_needs_no_privilege_and_its_options_are_in_the_reference(public, command):
    result = run_as_nobody(public, *command, "--help")
    assert (result.returncode, result.stderr) == (0, "")
    assert "Examples:" in result.stdout
    options = re.findall(r"^  (?:-\w,|   ) (--[\w-]+)", result.stdout, re.MULTILINE)
    assert "--pid" in options
    assert [option for option in options if option not in REFERENCE.read_text()] == []


def test_each_runtime_that_the_help_lists_is_accepted():
    listed = re.search(r"--runtime NAME +(.*) \(", run("--help").stdout)[1]
    names = re.split(", | or ", listed)

    assert "cats-effect" in names
    for name in names:
        assert "bad --runtime" not in run("--runtime", name).stderr


def test_every_json_field_is_in_the_reference(demo, attach):
    summary = attach(demo.pid, "-d", "300ms").reports().summary
    rows = [summary[kind][0] for kind in ("groups", "fibers", "workers")]
    fields = {field for part in (summary, summary["quality"], *rows) for field in part}
    assert {field for field in fields if f"`{field}`" not in REFERENCE.read_text()} == set()


def test_version_is_one_line():
    assert re.fullmatch(r"fiberprof \d+\.\d+\.\d+\n", output_of("--version"))
