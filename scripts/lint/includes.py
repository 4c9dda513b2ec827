"""Fails if an #include in src/ or bpf/ points the wrong way, or if headers form a cycle."""

import graphlib
import re
import sys
from pathlib import Path

# A part may include its own headers, and those of earlier lines. docs/design.md has the same order.
# A file belongs to the longest entry that fits its path; `*` stands for one folder.
ORDER = [
    ["bpf/abi"],
    ["bpf/arch", "src/base"],
    ["bpf/core", "src/target/elf"],
    ["bpf/runtimes/jvm", "src/target/proc"],
    ["bpf/runtimes/*", "src/target/symbols", "src/target/scopes", "src/arch"],
    ["bpf/progs", "src/target/unwind"],
    ["src/runtimes"],
    ["src/runtimes/jvm/hotspot", "src/runtimes/usdt"],
    ["src/runtimes/jvm/loom"],
    ["src/runtimes/*", "src/runtimes/jvm/*"],  # every other adapter
    ["src/runtimes/detect.c"],  # which chooses among them
    ["src/model"],
    ["src/model/report", "src/model/profile", "src/model/trace"],
    ["src/model/estimate"],
    ["src/model/aggregate"],
    ["src/model/findings", "src/model/dump"],
    ["src/trace"],
    ["src/capture/kernel", "src/output"],
    ["src/capture/collect", "src/capture/cpu", "src/output/report"],
    ["src/capture/budget", "src/capture/scopes", "src/capture/dump", "src/output/*"],
    ["src/capture/profile"],
    ["src/capture/trace"],
    ["src/capture/session"],
    ["src/top", "src/serve"],
    ["src/cli"],
]
RANKS = {part: rank for rank, parts in enumerate(ORDER) for part in parts}
SHARED_WITH_BPF = "bpf/abi"
INCLUDE = re.compile(r'\s*#\s*include\s*"(.+?)"')


def part_of(path: Path) -> tuple[str, int | None]:
    """The part that a file belongs to, and its rank, which is None if ORDER lacks it."""
    for place in (path, *path.parents):
        if str(place) in RANKS:
            return str(place), RANKS[str(place)]
        if place != path and f"{place.parent}/*" in RANKS:
            return str(place), RANKS[f"{place.parent}/*"]
    return str(path.parent), None


def includes_of(path: Path) -> list[tuple[int, Path]]:
    """The line number and file of each include that lies in src/ or bpf/."""
    return [
        (number, header)
        for number, line in enumerate(path.read_text().splitlines(), 1)
        if (match := INCLUDE.match(line))
        for header in (path.parent / match[1], Path("src", match[1]), Path(match[1]))
        if header.is_file() and header.parts[0] in ("src", "bpf")
    ]


def may_include(path: Path, header: Path) -> bool:
    (part, rank), (other, other_rank) = part_of(path), part_of(header)
    if path.parts[0] != header.parts[0]:
        return other == SHARED_WITH_BPF
    return other == part or rank is None or other_rank is None or other_rank < rank


def complaints() -> list[str]:
    found: list[str] = []
    graph: dict[Path, list[Path]] = {}
    for path in sorted(file for top in ("src", "bpf") for file in Path(top).rglob("*.[ch]")):
        part, rank = part_of(path)
        if rank is None:
            found.append(f"{path}: {part} has no place in ORDER, in {sys.argv[0]}")
        for number, header in includes_of(path):
            graph.setdefault(path, []).append(header)
            if not may_include(path, header):
                found.append(f"{path}:{number}: {part} may not include {header}")
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as cycle:
        found.append("headers include each other: " + " -> ".join(map(str, cycle.args[1][::-1])))
    return found


if __name__ == "__main__" and (lines := complaints()):
    sys.exit("\n".join([*lines, "docs/design.md gives the order of the folders."]))
