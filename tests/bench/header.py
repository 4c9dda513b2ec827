"""What the header costs a runtime that nobody profiles."""

from children import PROGRAMS, Child, load_cpus
from confidence import trimmed_mean


def switch_ns(program, options):
    with Child([PROGRAMS / program], load_cpus(options)) as child:
        return float(child.line())


def run(page, options):
    plain, disabled = [], []
    for _ in range(options.pairs or 25):
        order = ("header", "header-disabled", "header-disabled", "header")
        a, b, c, d = (switch_ns(program, options) for program in order)
        plain.append((a + d) / 2)
        disabled.append((b + c) / 2)
    cost = trimmed_mean(a - b for a, b in zip(plain, disabled))
    rows = [
        ("with the header", f"{trimmed_mean(plain):.2f}"),
        ("with `-DFIBERPROF_DISABLE`", f"{trimmed_mean(disabled):.2f}"),
        ("difference", f"{cost:.2f}"),
    ]
    note = "A loop of `ready`, `run`, an empty call and `stop`."
    page.table("The header, with no profiler", note, ("build", "ns per switch"), rows)
    page.target("header with no profiler", "≤ 5 ns a switch", f"{cost:.2f}", cost.value <= 5)
