"""Driving load.rs, and finding its tasks in a report."""

import json

from tokio_builds import SOURCES

YIELDERS = 10


def location_with(text):
    lines = (SOURCES / "src" / "load.rs").read_text().splitlines()
    [number] = [i + 1 for i, line in enumerate(lines) if text in line]
    return f"../src/load.rs:{number}"


def location_of(function):
    return location_with(f"async fn {function}(")


def rows_of(rows, function):
    """By any of the names that the build may allow."""
    names = (f"load::{function}", f"load::{function}?", f"task at {location_of(function)}")
    return [row for row in rows if row["name"].removeprefix("library::") in names]


def group(summary, function):
    found = rows_of(summary["groups"], function)
    assert len(found) == 1, f"{function} among {[row['name'] for row in summary['groups']]}"
    return found[0]


def perform(target, command):
    target.tell(command)
    return json.loads(target.line())
