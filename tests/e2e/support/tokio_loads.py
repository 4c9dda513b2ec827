"""Driving load.rs and waits.rs, and finding their tasks in a report."""

import json

from tokio_builds import SOURCES

YIELDERS = 10


def location_with(text, crate="load"):
    lines = (SOURCES / "src" / f"{crate}.rs").read_text().splitlines()
    [number] = [i + 1 for i, line in enumerate(lines) if text in line]
    return f"../src/{crate}.rs:{number}"


def location_of(function, crate="load"):
    return location_with(f"async fn {function}(", crate)


def rows_of(rows, function, crate="load"):
    """By any of the names that the build may allow."""
    path = f"{crate}::{function}"
    names = (path, f"{path}?", f"task at {location_of(function, crate)}")
    return [row for row in rows if row["name"].removeprefix("library::") in names]


def group(summary, function, crate="load"):
    found = rows_of(summary["groups"], function, crate)
    assert len(found) == 1, f"{function} among {[row['name'] for row in summary['groups']]}"
    return found[0]


def perform(target, command):
    target.tell(command)
    return json.loads(target.line())
