"""`top`, driven in tmux."""

import os
import re
import signal
import unicodedata
from urllib.parse import quote

import go_builds
import pytest
from c_targets import CHANNEL, TIMER, YIELD, perform, start_demo, wait_until
from harness import DEMO, run
from screens import Screen


@pytest.fixture
def top(children):
    """Starts top, and waits for its first screen."""

    def start_top(*args, until="q quit", **options):
        children.append(Screen("top", "-i", "100ms", *args, **options))
        children[-1].until(until)
        return children[-1]

    return start_top


def slices(puppet, fiber, name, count, work="spin 0", reason=YIELD):
    perform(
        puppet, "; ".join([f"run {fiber} {quote(name)}; {work}; stop {fiber} {reason}"] * count)
    )


def table(text):
    """The lines between the headings and the sums."""
    rows = re.search(r"^(?:GROUP|FIBER|WORKER).*\n((?:.+\n)*?)(?:total|whole group)", text, re.M)
    return rows[1].splitlines() if rows else []


def shows(*labels):
    return lambda text: [line.split()[0] for line in table(text)] == list(labels)


@pytest.fixture
def known(top, puppet):
    """The whole run of three groups, whose orders by time, slices and name all differ."""
    screen = top("-p", puppet.pid, "--mode", "exact")
    slices(puppet, 1, "sleeper", 3, "sleep 150", TIMER)
    slices(puppet, 2, "brisk", 40)
    slices(puppet, 3, "brisk", 20)
    slices(puppet, 4, "weary", 5, "sleep 30", CHANNEL)
    perform(puppet, "sleep 20; ready 1; ready 4")
    screen.press("t")
    screen.until(lambda text: "whole run  " in text.splitlines()[0])
    screen.until(shows("sleeper", "weary", "brisk"))
    return screen


@pytest.mark.quick
def test_sorts_and_filters(known):
    known.press("r")
    known.until(shows("brisk", "weary", "sleeper"))
    known.press("r", "Left", "Left")
    assert "GROUP▲" in known.until(shows("brisk", "sleeper", "weary"))
    known.press(*">>>>>>>")
    assert "▼/s" in known.until(shows("brisk", "weary", "sleeper"))

    known.press("/", *"Eq")
    known.until("Nothing matches")
    known.press("BSpace", "Enter")
    assert '2 of 3 match "E"' in known.until(shows("weary", "sleeper"))
    known.press("Escape")
    known.until(shows("brisk", "weary", "sleeper"))


def test_opens_a_group_and_a_fiber_and_the_findings(known):
    known.press("End", "Enter", "Left", "Left")
    known.until(shows("2", "3"))
    known.press("Down", "Enter")
    assert re.search(r"slices +20 ", known.until("Groups › brisk › fiber 3"))

    known.press("g", "Up", "Enter", "Enter")
    text = known.until("Groups › weary › fiber 4")
    assert re.search(r"slices +5 ", text)
    assert re.search(r"Wait reasons ─.*\n.* channel +\S+ +100%", text)
    assert "Slice lengths of its whole group" in text
    buckets = re.findall(r"(\d+)ms - \S+ +([\d.]+)%", text)
    assert sum(float(share) for _, share in buckets) == 100
    assert all(int(start_ms) >= 30 * 7 / 8 for start_ms, _ in buckets)

    known.press("Escape")
    assert re.search("blocking_in_fiber sleeper: Slept", known.until(shows("4")))
    known.press("!")
    known.until(r"blocking_in_fiber sleeper\n  Slept in the kernel")
    known.press("?")
    known.until("reverse the order")


def test_a_pause_holds_the_screen_and_loses_nothing(known, puppet):
    known.press("Space")
    before = known.until("PAUSED")
    slices(puppet, 5, "late", 1, "sleep 300")
    assert known.text() == before
    known.press("Space")
    assert "PAUSED" not in known.until("^late ")


def test_survives_every_size_and_many_workers(top, start):
    # So calm that no warning of the cost takes up a line.
    demo = start_demo(start, "--workers=40", "--duration=0", "--group=naps:80:10:sleep=200000")
    screen = top("-p", demo.pid, "--mode", "exact")
    demo.tell()
    screen.press("t")
    text = screen.until(r"Workers (\d+ busiest of )?40")
    tids = set(os.listdir(f"/proc/{demo.pid}/task")) - {str(demo.pid)}
    assert set(re.findall(r"(\d+) [▇▒░·]", text)) <= tids

    for keys in (["f", "Enter"], ["?"], ["!"], ["w"], ["g"]):
        screen.press(*keys)
        for size in ((1, 1), (3, 2), (12, 7), (40, 10)):
            screen.resize(*size)
    screen.until(lambda text: shows("naps")(text) and "q quit" in text.splitlines()[9])
    screen.resize(200, 60)
    text = screen.until(lambda text: "q quit" in text.splitlines()[59] and "steals" in text)
    assert set(re.findall(r"(\d+) [▇▒░·]", text)) == tids


def test_a_bar_has_the_parts_of_its_worker(top, start):
    demo = start_demo(start, "--workers", 1, "--duration", 0, "--group", "b:1:10:block=20000")
    screen = top("-p", demo.pid, "--mode", "exact", "-i", "300ms")
    demo.tell()
    bar = re.compile(r"^\d+ ([▇▒░· ]+).{6}\S +(9\d|100)%.{14}$", re.M)
    glyphs, gaps_pct = bar.search(screen.until(bar.search)).groups()
    assert 100 * glyphs.count("▒") / len(glyphs) == pytest.approx(int(gaps_pct), abs=3)


def columns_of(line):
    wide = sum(unicodedata.east_asian_width(letter) == "W" for letter in line)
    return len(line) + wide - sum(bool(unicodedata.combining(letter)) for letter in line)


@pytest.mark.parametrize("plain", [False, True], ids=["utf8-color", "ascii-no-color"])
def test_names_stay_text_and_line_up(top, puppet, plain):
    variables = {"LC_ALL": "C", "NO_COLOR": "1"} if plain else {}
    screen = top("-p", puppet.pid, "--mode", "exact", **variables)
    names = ["\x1b]2;own\x07\x1b[2J", "日本語", "長" * 40, "cafe\u0301", "a\nb\u202e"]
    for fiber, name in enumerate(names, 1):
        slices(puppet, fiber, name, 1)
    screen.press("t")
    text = screen.until(lambda text: "whole run  " in text[:110] and len(table(text)) == len(names))
    labels = {line.split()[0] for line in table(text)}
    assert {r"\x1b]2;own\x07\x1b[2J", r"a\x0ab\u202e"} < labels
    assert ({"??????", "cafe"} if plain else {"日本語", "cafe\u0301"}) < labels
    assert len({columns_of(line) for line in table(text)}) == 1
    assert text.isascii() == plain
    assert bool(re.search(r"\x1b\[3[1-6]m", screen.text("-e"))) != plain


def test_reads_a_parked_stack(top, load):
    target = load(go_builds.build(), "stuck")
    screen = top("-p", target.pid, "--mode", "exact")
    screen.press("t", "/", *"stuckOnTimer", "Enter")
    screen.until(shows("main.stuckOnTimer"))
    screen.press("Enter", "Enter")
    assert "waiting: sleep" in screen.until(r"time\.Sleep .*\n +main\.stuckOnTimer .*stuck\.go:\d+")


def test_marks_estimates_and_samples_a_running_stack(top, start):
    demo = start_demo(start, "--workers", 1, "--duration", 0, "--group", "hog:1:1000:never")
    screen = top("-p", demo.pid, "--mode", "sample")
    demo.tell()
    screen.press("t")
    (row,) = table(screen.until(r"hog +1 +~\d+(\.\d+)?[num]?s "))
    assert " - " in row
    screen.press("Enter", "Enter", "s")
    screen.until(r"commonest stack(.*\n)+ +compute .*\n +member_main")


WAYS_OUT = {
    "q": 0,
    "C-c": 0,
    "target": 0,
    signal.SIGTERM: 0,
    signal.SIGSEGV: 128 + signal.SIGSEGV,
    signal.SIGKILL: 128 + signal.SIGKILL,
}


@pytest.mark.parametrize("way", WAYS_OUT)
def test_restores_the_terminal(top, puppet, way):
    # A sanitizer would take our signal for a fault.
    variables = {"ASAN_OPTIONS": "handle_segv=0"} if way == signal.SIGSEGV else {}
    screen = top("-p", puppet.pid, "--mode", "exact", **variables)
    slices(puppet, 1, "only", 1)
    assert not screen.is_restored()
    if way == "target":
        puppet.end()
    elif isinstance(way, str):
        screen.press(way)
    else:
        os.kill(screen.pid, way)
    wait_until(screen.is_restored)
    # After a crash, the shell may have had its say before the screen went.
    text = screen.until(f"exit code {WAYS_OUT[way]}$" if WAYS_OUT[way] == 0 else "attached to")
    assert bool(re.search(r"has ended\nSummary: (.*\n)+only ", text)) == (way == "target")


def test_a_command_gets_no_keys_and_its_output_comes_last(top):
    script = f"echo out; echo error >&2; cat; exec {DEMO} --duration 600 --group a:1:10:sleep=9000"
    screen = top("--", "sh", "-c", script, until=shows("a"))
    assert not re.search("^(out|error)", screen.text(), re.M)
    screen.press("q")
    assert re.search(r"^out\nerror\n", screen.until("exit code 0"), re.M)
    assert screen.is_restored()


def test_failures_leave_the_terminal_alone(top, puppet):
    for args, variables, said in (
        (["-p", 2**22 + 1], {}, "no such process(.*\n)+exit code 3"),
        (["--", "/no/such/file"], {}, "cannot run /no/such/file(.*\n)+exit code 1"),
        (["-p", puppet.pid], {"TERM": "dumb"}, "TERM='dumb'(.*\n)+exit code 1"),
        (["-p", puppet.pid], {"TERM": "unheard-of"}, "TERM='unheard-of'(.*\n)+exit code 1"),
    ):
        assert top(*args, until=said, **variables).is_restored()

    done = run("top", "-p", puppet.pid)
    assert (done.returncode, done.stdout) == (2, "")
    assert "top needs a terminal" in done.stderr
