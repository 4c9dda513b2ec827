"""The results, as Markdown."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from children import CPUS, FIBERPROF


def progress(text):
    print(text, file=sys.stderr, flush=True)


def version(*command):
    if not shutil.which(command[0]):
        return "missing"
    output = subprocess.run(command, capture_output=True, text=True).stdout
    found = re.search(r"\d+(\.\d+)+", output)
    return found[0] if found else "unknown"


def machine():
    cpuinfo = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", cpuinfo)[1]
    kind = "virtual" if " hypervisor" in cpuinfo else "physical"
    memory_gb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9
    return (
        f"{model}, {len(CPUS)} {kind} CPUs, {memory_gb:.0f} GB, Linux {os.uname().release}. "
        f"fiberprof {version(FIBERPROF, '--version')}, Go {version('go', 'version')}, "
        f"bpftrace {version('bpftrace', '--version')}."
    )


class Page:
    """Prints each table when it is ready, and the targets last."""

    def __init__(self):
        self.targets = []
        self.timers = (
            None  # the percentage of a CPU that they take at TIMER_HZ, once that is measured
        )

    def text(self, paragraph):
        print(f"{paragraph}\n", flush=True)

    def table(self, title, note, header, rows):
        if not rows:
            return
        cells = [[str(cell).replace("|", "\\|") for cell in row] for row in (header, *rows)]
        widths = [max(map(len, column)) for column in zip(*cells)]
        cells.insert(1, ["-" * width for width in widths])
        self.text(f"### {title}")
        if note:
            self.text(note)
        self.text("\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells))

    def target(self, what, goal, measured, is_met):
        self.targets.append((what, goal, measured, "met" if is_met else "**missed**"))

    def finish(self):
        self.table("Targets", "", ("what", "target", "measured", "result"), self.targets)
