"""The daemon's page, in a browser."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from browsers import Browser
from c_targets import YIELD, perform, start_demo
from harness import BUILD, ROOT, missing

HOSTILE = "<script>document.title='owned'</script><img src=x>"
NAMES = "#groups tbody .name"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    started = Browser(tmp_path_factory.mktemp("chromium"))
    yield started
    started.end()


@pytest.fixture
def visit(browser):
    def visit_page(url):
        browser.driver.get("about:blank")
        browser.complaints()
        browser.driver.get(url)
        browser.until("#status.live")
        return browser

    return visit_page


def press(browser, label):
    browser.driver.find_element("xpath", f"//button[.='{label}']").click()


def test_rows_are_live_and_a_script_in_a_name_stays_text(start, serve, visit):
    groups = ("--group", f"{HOSTILE}:1:1000:block=60000", "--group", "plain:3:1000:yield")
    demo = start_demo(start, "--workers", 1, "--duration", 0, *groups)
    daemon = serve([demo.pid], "--mode", "exact", interval="300ms")
    page = visit(daemon.url)
    assert page.texts(NAMES) == []

    demo.tell()
    rows = page.until("#groups tbody tr", lambda texts: len(texts) == 2)
    page.until("#groups tbody tr", lambda texts: texts != rows)
    page.until(
        "#groups tbody td:nth-child(-n+2)", lambda texts: texts == [HOSTILE, "1", "plain", "3"]
    )
    page.until(".finding", lambda texts: any(f"blocking_in_fiber {HOSTILE}" in t for t in texts))

    press(page, "Pause")
    page.until("#status", lambda texts: texts == ["Paused"])
    press(page, "fibers")
    assert page.texts(NAMES) == ["plain", HOSTILE]
    page.find("#filter").send_keys("<SCRIPT>")
    assert page.texts(NAMES) == [HOSTILE]

    page.find("#seconds option").click()
    press(page, "Record")
    assert {"all", HOSTILE, "plain"} <= set(page.until(".frame.group"))

    assert page.texts("body script, body img") == []
    assert page.driver.title == "fiberprof-demo · fiberprof"
    fetched = page.driver.execute_script("return performance.getEntriesByType('resource')")
    assert {entry["name"].startswith(f"{daemon.url}/") for entry in fetched} == {True}
    assert page.complaints() == []


def test_charts_each_worker_and_marks_estimates(start, serve, visit):
    if (BUILD / "uplot" / "uplot.js").stat().st_size == 0:
        missing("uPlot")
    demo = start_demo(start, "--workers", 1, "--duration", 0, "--group", "hog:1:1000:never")
    daemon = serve([demo.pid], "--mode", "sample", interval="300ms")
    demo.tell()
    page = visit(daemon.url)

    page.until("#groups tbody tr", lambda rows: re.match(r"hog\t1\t~\d+%\t.*\t-$", "".join(rows)))
    _, tid = page.until("#worker-chart .u-label", lambda texts: len(texts) == 2)
    _, share = page.texts("#worker-chart .u-value")
    assert re.fullmatch(r"~[\d.]+%?", share)
    assert Path(f"/proc/{demo.pid}/task/{tid}/comm").read_text() == "worker-0\n"
    assert tid in page.texts("#bars span")
    assert len(page.texts(".chart canvas")) == 2
    assert b"Leon Sorokin" in daemon.get("/" + page.find("#credit a").get_dom_attribute("href"))[1]
    assert page.complaints() == []


def test_switches_targets_and_says_when_figures_are_not_live(start, puppet, serve, visit):
    demo = start_demo(start, "--workers", 1, "--duration", 0, "--group", "naps:1:10:sleep=5000")
    daemon = serve([demo.pid, puppet.pid], "--mode", "exact", interval="300ms")
    demo.tell()
    perform(puppet, f"run 1 waits; stop 1 {YIELD}")
    page = visit(f"{daemon.url}/#{demo.pid}")
    page.until("#target option", lambda texts: len(texts) == 2)
    page.until(NAMES, lambda texts: texts == ["naps"])

    page.find(f"#target option[value='{puppet.pid}']").click()
    page.until(NAMES, lambda texts: texts == ["waits"])
    puppet.end()
    page.until("#status", lambda texts: texts == ["The process has ended"])
    daemon.stop()
    page.until("#status", lambda texts: texts == ["Disconnected; trying again"])


def test_the_build_does_without_uplot_but_takes_no_other_file_for_it(tmp_path):
    def fetch(*args, **options):
        command = [ROOT / "scripts" / "uplot-fetch", tmp_path / "uplot", *args]
        return subprocess.run(command, capture_output=True, text=True, **options)

    for tool in ("mktemp", "mkdir", "rm"):
        (tmp_path / tool).symlink_to(shutil.which(tool))
    done = fetch(env={"PATH": tmp_path})
    assert done.returncode == 0
    assert "npm is not installed, so the page of 'fiberprof serve' will have no" in done.stderr
    assert (tmp_path / "uplot" / "uplot.js").read_text() == ""

    done = fetch(ROOT / "LICENSE")
    assert done.returncode == 1
    assert "LICENSE is not uplot" in done.stderr
