"""The unit under a real systemd, with a target that is another user's service."""

import os
import re
import shutil

import pytest
from c_targets import build, output_of, wait_until
from daemons import Scrape
from harness import BUILD, ROOT, need
from systemd_host import Systemd

UNIT = ROOT / "packaging/systemd/fiberprof.service"
FILES = {
    "etc/passwd": "root:x:0:0::/:/bin/sh\napp:x:1234:1234::/:/bin/sh\n",
    "etc/group": "root:x:0:\napp:x:1234:\n",
    "etc/default/fiberprof": 'FIBERPROF_OPTIONS="--cgroup /system.slice/app.service -i 100ms"\n',
    "units/app.service": "[Service]\nType=exec\nExecStart=/usr/local/bin/app\nUser=app\n"
    "PrivateTmp=yes\nUMask=0077\n",
    "units/fiberprof.service": UNIT.read_text(),
    # A call that the filter forbids then ends the daemon, and cannot go unnoticed.
    "units/fiberprof.service.d/test.conf": "[Service]\nStandardError=append:/log\nRestart=no\n"
    "SystemCallErrorNumber=kill\n",
}


@pytest.fixture
def host(children, tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (programs := tmp_path / "local/bin").mkdir(parents=True)
    shutil.copy(BUILD / "fiberprof", programs)
    app = build(programs / "app", "-g", "generated.c")
    output_of("objcopy", "--only-keep-debug", app, f"{app}.debug")
    output_of("objcopy", "--strip-all", f"--add-gnu-debuglink={app}.debug", app)
    output_of("chmod", "-R", "a+rX", tmp_path)
    children.append(Systemd(tmp_path))
    return children[-1]


def test_the_daemon_measures_names_frames_and_stops_under_the_unit(host, tmp_path):
    def has_attached():
        log = (tmp_path / "log").read_text()
        assert host.run("systemctl", "show", "-P", "Result", "fiberprof") == "success\n", log
        return "attached to app" in log

    def get(route):
        return host.run(need("busybox"), "wget", "-qO-", "-Yoff", f"http://127.0.0.1:9747{route}")

    host.run("systemctl", "start", "app", "fiberprof")
    wait_until(has_attached)
    wait_until(lambda: Scrape(get("/metrics")).sum("slices_total", group="spinner"))
    policies = {os.sched_getscheduler(tid) for tid in host.threads_of(UNIT.name)}
    assert os.SCHED_FIFO in {policy & ~os.SCHED_RESET_ON_FORK for policy in policies}

    stacks = get("/debug/pprof/profile?seconds=2&format=folded")
    assert set(re.findall(r"spin_\w+", stacks)) == {"spin_compiled", "spin_generated"}

    host.run("systemctl", "stop", "fiberprof")
    assert has_attached()
    assert "cannot" not in (tmp_path / "log").read_text()
