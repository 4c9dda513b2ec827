"""--name and --cgroup, always in a PID namespace that has only the test's processes."""

import os

import go_builds
import pytest
from c_targets import wait_until
from inspection import only_child
from namespaces import Namespace

ID = "0123456789abcdef" * 4
UID = "2c48913c-b29f-11e7-9350-020968147796"


@pytest.fixture
def namespace(start, serve, tmp_path):
    return Namespace(start, serve, tmp_path)


def test_matching_processes_are_picked_up_and_dropped_and_leave_nothing(namespace):
    first = namespace.start("api-first")
    namespace.start("my-api-not")
    daemon = namespace.serve("--name", "api-*", "--name", "*--rounds 77")
    daemon.scrape_until(lambda scrape: scrape.pids() == {first})
    folder = f"/proc/{only_child(daemon.pid)}/fd"

    def churn():
        later = {namespace.start("api-with-a-very-long-name") for _ in range(4)}
        later.add(namespace.start("other", "--rounds", "77"))
        daemon.scrape_until(lambda scrape: scrape.pids() == {first, *later})
        namespace.do(f"kill -9 {' '.join(map(str, later))}")
        return daemon.scrape_until(lambda scrape: scrape.pids() == {first})

    descriptors = len(os.listdir(folder))
    churn()
    scrape = churn()
    assert {labels["pid"] for _, labels, _ in scrape.samples if "pid" in labels} == {str(first)}
    assert scrape.sum("target_failures_total") == 0
    wait_until(lambda: len(os.listdir(folder)) <= descriptors)


def test_a_refused_runtime_is_told_from_a_process_that_has_none(namespace):
    program = go_builds.build().read_bytes().replace(b"\x0catomicstatus", b"\x0catomicstatuz")
    (namespace.folder / "api-upgraded").write_bytes(program)
    namespace.do("chmod +x api-upgraded; cp /bin/sh api-shell")
    namespace.shell.tell("start ./api-upgraded idle; start ./api-shell -c 'echo; read line'")
    upgraded, _ = int(namespace.shell.line()), namespace.shell.line()
    daemon = namespace.serve("--name", "api-*", "--runtime", "go")

    scrape = daemon.scrape_until(lambda scrape: scrape.sum("targets_left_out") == 2)
    labels = {"pid": str(upgraded), "process": "api-upgraded"}
    assert scrape.select("target_refused") == [(labels, 1)]
    namespace.do(f"kill -9 {upgraded}")
    daemon.scrape_until(lambda scrape: not scrape.select("target_refused"))


def test_a_cgroup_takes_all_below_it_and_names_the_pod(namespace):
    inside, beside = namespace.start("inside"), namespace.start("beside")
    (namespace.folder / "in").write_text(f"0::/kubepods/burstable/pod{UID}/{ID}\n")
    (namespace.folder / "out").write_text("0::/kubepods/burstable-not\n")
    namespace.do(f"mount --bind in /proc/{inside}/cgroup; mount --bind out /proc/{beside}/cgroup")
    namespace.do(f"mount -t tmpfs none /var/log && mkdir -p /var/log/pods/shop_cart-7d_{UID}")
    daemon = namespace.serve("--cgroup", "/sys/fs/cgroup/kubepods/burstable/")

    scrape = daemon.scrape_until(lambda scrape: scrape.sum("observed_seconds_total") > 0.6)
    ((labels, _),) = scrape.select("observed_seconds_total")
    assert labels == {
        "pid": str(inside),
        "process": "inside",
        "container": ID[:12],
        "namespace": "shop",
        "pod": "cart-7d",
    }
