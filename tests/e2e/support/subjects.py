"""For each runtime, a load that keeps its own counts, all driven in the same way."""

import json
from collections.abc import Callable
from dataclasses import dataclass

import cats_builds
import crystal_builds
import dart_builds
import go_builds
import jvm_builds
import tokio_builds
from harness import DEMO


@dataclass(frozen=True)
class Subject:
    command: Callable
    order: str
    # From the load's answer, what `metric` must be in the groups that it names.
    expected: Callable
    metric: str = "slices"
    flags: tuple = ()
    is_one_file: bool = True

    def start(self, start, under=(), program=None):
        own_program, *args = self.command()
        target = start(*under, program or own_program, *args)
        assert target.line() == "ready\n"
        return target

    def perform(self, target):
        target.tell(self.order)
        return self.expected(json.loads(target.line()))

    def reported(self, summary, names):
        groups = (group for group in summary["groups"] if group["name"] in names)
        return {group["name"]: group[self.metric] for group in groups}


def virtual_threads(*flags):
    return Subject(
        lambda: jvm_builds.command(jvm_builds.NEWEST, "Yields", 10, 50),
        "",
        lambda own: {"yielder": own["slices"]},
        flags=flags,
        is_one_file=False,
    )


SUBJECTS = {
    "usdt": Subject(
        lambda: [DEMO, "--wait", "--hold", "--json", "--rounds=50", "--group=a:4:10:yield"],
        "",
        lambda own: {"a": sum(fiber["slices"] for fiber in own["fibers"])},
    ),
    "go": Subject(lambda: [go_builds.build(), "names"], "", dict, metric="fibers"),
    "jvm": virtual_threads(),
    "agent": virtual_threads("--agent"),
    "cats-effect": Subject(
        lambda: cats_builds.command("3.6.3", jvm_builds.NEWEST, cats_builds.QUICK),
        "cedes 10 50",
        lambda own: {f"Loads.cedes ({cats_builds.location('ceder')})": own["slices"]},
        flags=("--agent",),
        is_one_file=False,
    ),
    "tokio": Subject(
        lambda: [tokio_builds.program(), "multi"],
        "count 20",
        lambda _: {"load::yielder": 10 * 21},
    ),
    "crystal": Subject(lambda: [crystal_builds.build("--release")], "waits 10", dict),
    "dart": Subject(
        lambda: [*dart_builds.load_command("aot"), "slices"], "", lambda own: own["slices"]
    ),
}
