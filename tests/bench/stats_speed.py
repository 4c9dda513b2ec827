#!/usr/bin/env python3
"""Times `fiberprof stats` against mawk and wc on a cached trace. Run it on a quiet machine.

60 million lines take about 5 GB of disk and of page cache.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FIBERPROF = Path(os.environ.get("FIBERPROF_BUILD", ROOT / "build")) / "fiberprof"
BLOCK_LINES = 100_000
TARGET_RATIO = 5
OPERATIONS = {"gc.malloc": 6, "sched.run": 3, "sched.stop": 3, "sched.ready": 2, "os.gap": 1}
# Each sums one field per operation, which is less than stats does.
AWK = {
    "fiberprof": "{ n[$1]++; s[$1] += substr($3, 3) }",
    "crystal": "{ n[$1]++; s[$1] += substr($NF, 10) }",
    "crystal-early": '{ k = $1 "." $2; n[k]++; s[k] += substr($4, 3) }',
}


def line(form, t, rng):
    (op,) = rng.choices(list(OPERATIONS), OPERATIONS.values())
    d, fiber = int(rng.lognormvariate(8, 2)), rng.randrange(1, 1000)
    size = f" size={rng.choice([16, 56, 128, 4096])}" if op == "gc.malloc" else ""
    if form == "fiberprof":
        more = size or {"sched.stop": " reason=channel", "sched.run": " name=main.work"}.get(op, "")
        return f"{op} t={t} d={d} thread={4130 + fiber % 4} cpu={fiber % 2} fiber={fiber}{more}\n"
    op, address = op.replace("os.", "sched."), f"0x7fcde1{fiber:04x}00"
    if form == "crystal":
        return f"{op} {t} thread=0x7fcde1731680:? fiber={address}:main{size} duration={d}\n"
    op = op.replace(".", " ")
    return f"{op} t={t} d={d} thread=0x7fcde1731680 [?] fiber={address} [main]{size}\n"


def write_trace(path, form, blocks):
    rng = random.Random(1)
    block = "".join(line(form, 10**9 + 977 * i, rng) for i in range(BLOCK_LINES)).encode()
    with path.open("wb") as out:
        for _ in range(blocks):
            out.write(block)
        os.fsync(out.fileno())


def best_of(runs, *command):
    """The shortest time in seconds, and the output."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
        times.append(time.perf_counter() - start)
    return min(times), output


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=60_000_000)
    parser.add_argument("--form", choices=AWK, default="fiberprof")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--directory", help="where to put the trace")
    args = parser.parse_args()
    blocks = max(args.lines // BLOCK_LINES, 1)
    program = AWK[args.form] + ' END { for (k in n) printf "%s %d %.0f\\n", k, n[k], s[k] }'

    with tempfile.TemporaryDirectory(dir=args.directory) as directory:
        path = Path(directory) / "bench.trace"
        write_trace(path, args.form, blocks)
        stats = (FIBERPROF, "stats", path, "--format", "json")
        results = {
            "wc -l": best_of(args.runs, "wc", "-l", path),
            "mawk": best_of(args.runs, "mawk", program, path),
            "stats": best_of(args.runs, *stats),
            "stats --by fiber": best_of(args.runs, *stats, "--by", "fiber"),
        }
    events = json.loads(results["stats"][1])["events"]
    ours = {f"{op} {row['count']} {row['duration_ns']['total']}" for op, row in events.items()}
    if ours != set(results["mawk"][1].splitlines()):
        sys.exit("stats and mawk disagree")
    ratios = {name: results["mawk"][0] / seconds for name, (seconds, _) in results.items()}
    for name, (seconds, _) in results.items():
        rate = blocks * BLOCK_LINES / seconds / 1e6
        print(f"{name:17} {seconds:7.2f} s {rate:7.1f} M lines/s {ratios[name]:6.1f} x mawk")
    if ratios["stats"] < TARGET_RATIO:
        sys.exit(f"stats is less than {TARGET_RATIO} times as fast as mawk")


if __name__ == "__main__":
    main()
