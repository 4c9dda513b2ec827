"""Fails if the object files that are given call each other in a cycle."""

import graphlib
import subprocess
import sys


def symbols(selection: str, objects: list[str]) -> list[tuple[str, str]]:
    """Each object file with each of its global symbols that `selection`, an option of nm, keeps."""
    listing = subprocess.check_output(["nm", "-AgP", selection, *objects], text=True)
    return [(file[:-1], name) for file, name, *_ in map(str.split, listing.splitlines())]


def cycles(objects: list[str]) -> list[str]:
    homes = {name: file for file, name in symbols("--defined-only", objects)}
    calls: dict[str, dict[str, str]] = {file: {} for file in objects}
    for file, name in symbols("--undefined-only", objects):
        if name in homes:
            calls[file][homes[name]] = name
    found = []
    while True:
        try:
            graphlib.TopologicalSorter(calls).prepare()
            return found
        except graphlib.CycleError as error:
            files = error.args[1][::-1]
            steps = [f"{a} uses {calls[a].pop(b)}" for a, b in zip(files, files[1:])]
            found.append("files call each other: " + ", ".join(steps))


if __name__ == "__main__" and (lines := cycles(sys.argv[1:])):
    sys.exit("\n".join(lines))
