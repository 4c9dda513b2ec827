"""Reading traces, and the timelines that are made of them."""

import json
import shlex
from collections import defaultdict
from decimal import Decimal

from harness import ROOT, run

VERSION_1 = ROOT / "tests" / "e2e" / "traces" / "version1.trace"


class Trace:
    """Each line as a dict, with its operation under "op"."""

    def __init__(self, text, stderr=""):
        self.text, self.stderr, self.lines = text, stderr, []
        for line in text.splitlines():
            op, *pairs = shlex.split(line) if '"' in line else line.split()
            fields = (pair.split("=", 1) for pair in pairs)
            self.lines.append({"op": op, **{k: int(v) if v.isdigit() else v for k, v in fields}})
        assert [self.lines[0]["op"], self.lines[-1]["op"]] == ["trace.start", "trace.end"]

    def of(self, op, **fields):
        return [line for line in self.lines if {**line, "op": op, **fields} == line]

    def events(self):
        return [line for line in self.lines if not line["op"].startswith("trace.")]

    def count_out_of_order(self):
        latest = late = 0
        for line in self.events():
            end = line["t"] + (0 if line["op"] == "sched.stop" else line.get("d", 0))
            late, latest = late + (end < latest), max(latest, end)
        return late


def convert(text, to):
    result = run("convert", "-", "--format", to, input=text)
    assert result.returncode == 0, result.stderr
    return result


def timeline(text):
    """The events, with `start` and `end` in nanoseconds, once each track is known to nest."""
    events = json.loads(convert(text, "timeline").stdout, parse_float=Decimal)["traceEvents"]
    tracks = defaultdict(list)
    for event in events:
        event["start"] = int(event.get("ts", 0) * 1000)
        event["end"] = event["start"] + int(event.get("dur", 0) * 1000)
        if event["ph"] == "X":
            tracks[event["pid"], event["tid"]].append((event["start"], event["end"]))
    for track in tracks.values():
        open_ends = []
        for start, end in sorted(track, key=lambda span: (span[0], -span[1])):
            while open_ends and open_ends[-1] <= start:
                open_ends.pop()
            assert 0 <= start <= end <= min(open_ends, default=end)
            open_ends.append(end)
    return events
