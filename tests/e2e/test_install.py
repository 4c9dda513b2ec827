"""make install, the .deb and the static file, each used after its checkout is gone."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from urllib.parse import quote

import go_builds
import harness
import pytest
import screens
from c_targets import output_of, perform
from daemons import Daemon
from harness import BUILD, ROOT, Reports, missing, named, run
from packages import copy_checkout, files_under, make

EXACT_SUMMARY = ["--mode", "exact", "--format", "json", "--top", 0, "-i", 0]
PREFIX = "opt/a profiler"
STRANGERS = {f"{PREFIX}/bin/other", f"{PREFIX}/include/fiberprof/mine.h"}

# A root with the kernel's own file systems, and no library, /etc or /tmp.
JAIL = """#!/bin/sh
exec unshare --mount sh -ec '
    for part in proc sys dev/urandom; do mount --rbind /$part "$0/$part"; done
    exec chroot "$0" /fiberprof "$@"
' {root} "$@"
"""


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    tree = copy_checkout(folder / "checkout")
    for name in STRANGERS:
        (folder / "removed" / name).parent.mkdir(parents=True)
        (folder / "removed" / name).touch()
    make(tree, "install", f"PREFIX={folder / PREFIX}")
    make(tree, "install", "uninstall", f"DESTDIR={folder / 'removed'}", f"PREFIX=/{PREFIX}")
    make(tree, "deb", "static")
    [package] = (tree / "build").glob("fiberprof_*_amd64.deb")
    package.rename(folder / "fiberprof.deb")
    (tree / "build" / "fiberprof-static").rename(folder / "static")
    shutil.rmtree(tree)
    return folder


@pytest.fixture(scope="module")
def dpkg_root(made):
    """Where dpkg has put the package, after checking its needs against this machine's packages."""
    root = made / "dpkg"
    (root / "var/lib/dpkg").mkdir(parents=True)
    shutil.copy("/var/lib/dpkg/status", root / "var/lib/dpkg")
    output_of("dpkg", f"--root={root}", f"--log={made}/log", "--install", made / "fiberprof.deb")
    return root


@pytest.fixture
def jail(made, tmp_path):
    """A program that runs the static file in tmp_path/root."""
    root = tmp_path / "root"
    for folder in ("proc", "sys", "dev"):
        (root / folder).mkdir(parents=True)
    (root / "dev/urandom").touch()
    shutil.copy(made / "static", root / "fiberprof")
    (tmp_path / "jail").write_text(JAIL.format(root=shlex.quote(str(root))))
    (tmp_path / "jail").chmod(0o755)
    return tmp_path / "jail"


@pytest.fixture(params=["install", "deb", "static"])
def program(request, made):
    if request.param == "deb":
        return request.getfixturevalue("dpkg_root") / "usr/bin/fiberprof"
    if request.param == "static":
        return request.getfixturevalue("jail")
    return made / PREFIX / "bin/fiberprof"


@pytest.fixture
def profiler(program, children, monkeypatch):
    """Starts that form of fiberprof, and waits until it has attached."""
    monkeypatch.setattr(harness, "FIBERPROF", program)

    def start_profiler(*args):
        children.append(harness.Profiler(*args, cwd="/"))
        return children[-1]

    return start_profiler


def test_each_form_counts_goroutines_and_draws_their_stacks(profiler, load):
    def measure(target, *args):
        running = profiler(*args, "-p", target.pid)
        counts = target.run()
        target.end()
        stdout, stderr = running.finish()
        assert running.process.returncode == 0, stderr
        return counts, stdout

    counts, text = measure(load(go_builds.build(), "names"), *EXACT_SUMMARY)
    groups = Reports(text).summary["groups"]
    assert {name: named(groups, name)["fibers"] for name in counts} == counts

    _, page = measure(load(go_builds.build(), "labels", 0.3), "profile", "--format", "html")
    assert "main.runLabels" in page and "main.spin" in page and "<script" in page


def test_each_form_serves_metrics_and_its_page(program, load, children):
    charts = (BUILD / "uplot/uplot.js").read_bytes() or missing("npm")
    target = load(go_builds.build(), "names")
    children.append(daemon := Daemon([target.pid], "--mode", "exact", program=(program,), cwd="/"))
    group = next(iter(target.run()))

    daemon.scrape_until(lambda scrape: scrape.sum("slices_total", group=group) > 0)
    assert daemon.get("/") == (200, (ROOT / "src/serve/page/index.html").read_bytes())
    assert daemon.get("/uplot.js") == (200, charts)


def test_each_form_has_the_jvm_agent(profiler, java):
    if not (BUILD / "agent/agent.so").stat().st_size:
        missing("A JDK or Maven")
    target = java(21, "Yields", 10, 100)
    running = profiler(*EXACT_SUMMARY, "--agent", "-p", target.pid)
    own = target.run()

    group = named(running.interrupt().summary["groups"], "yielder")
    assert group["slices"] == own["slices"]
    assert "fiberprof-agent" in Path(f"/proc/{target.pid}/maps").read_text()


def test_installed_files_are_for_everyone(made, dpkg_root):
    for path in [*(made / PREFIX).rglob("*"), *(dpkg_root / "usr").rglob("*")]:
        is_run = path.is_dir() or path.parent.name == "bin"
        assert path.stat().st_mode & 0o7777 == (0o755 if is_run else 0o644), path


def test_the_systemd_unit_is_installed(made, dpkg_root):
    unit = (ROOT / "packaging/systemd/fiberprof.service").read_text()

    for prefix in (made / PREFIX, dpkg_root / "usr"):
        assert (prefix / "lib/systemd/system/fiberprof.service").read_text() == unit


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_of_the_installed_pages_leads_somewhere(made, dpkg_root):
    for folder in (made / PREFIX / "share/doc/fiberprof", dpkg_root / "usr/share/doc/fiberprof"):
        links = [
            (page, page.parent / (path or page.name), anchor)
            for page in folder.rglob("*.md")
            for path, anchor in re.findall(
                r"\]\((?!https?:)([^\s)#]*)#?([^\s)]*)\)", page.read_text()
            )
        ]
        dead = [
            (page.name, str(target), anchor)
            for page, target, anchor in links
            if not target.exists() or (anchor and anchor not in anchors_of(target))
        ]
        assert len(links) > 100
        assert dead == []


def test_uninstall_removes_what_install_wrote_and_nothing_else(made):
    assert files_under(made / "removed") == STRANGERS
    assert (made / "removed" / PREFIX / "share/man/man1").is_dir()
    assert not (made / "removed" / PREFIX / "share/doc/fiberprof").exists()


def test_the_package_depends_on_the_owner_of_each_library(made, dpkg_root):
    depends = output_of("dpkg-deb", "--field", made / "fiberprof.deb", "Depends")
    dynamic = output_of("readelf", "--dynamic", dpkg_root / "usr/bin/fiberprof")
    patterns = [f"*/x86_64-linux-gnu/{name}" for name in re.findall(r"NEEDED.*\[(.*)\]", dynamic)]
    owners = {line.split(":")[0] for line in output_of("dpkg", "-S", *patterns).splitlines()}

    assert owners <= {each.split()[0] for each in depends.split(",")}
    assert output_of("dpkg", f"--root={dpkg_root}", "--verify", "fiberprof") == ""


def test_pkg_config_finds_the_headers_and_the_version(made, tmp_path):
    environment = {**os.environ, "PKG_CONFIG_PATH": str(made / PREFIX / "share/pkgconfig")}
    flags = shlex.split(output_of("pkg-config", "--cflags", "fiberprof", env=environment))
    version = output_of("pkg-config", "--modversion", "fiberprof", env=environment)
    headers = sorted((ROOT / "include").rglob("*.h"))
    source = "".join(f"#include <fiberprof/{header.name}>\n" for header in headers)

    used = output_of("gcc", *flags, "-E", "-xc", "-", input=source, cwd=tmp_path)

    assert all(f"{made / PREFIX}/include/fiberprof/{header.name}" in used for header in headers)
    assert run("--version").stdout == f"fiberprof {version}"


def commands():
    listed = run("--help").stdout.split("Other commands")[1].split("\n\n")[0]
    return re.findall(r"^  (\w+)", listed, re.M)


def options_of(*command):
    listed = run(*command, "--help").stdout.split("Options:")[1].split("\n\n")[0]
    return set(re.findall(r"^  (?:-\w,|   ) (--[\w-]+)", listed, re.M))


def test_the_manual_page_has_every_command_with_its_options(made):
    command = ["man", "--warnings", "-M", made / PREFIX / "share/man", "fiberprof"]
    environment = {**os.environ, "MANWIDTH": "100", "LC_ALL": "C.UTF-8"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)

    assert (done.returncode, done.stderr) == (0, "")
    parts = re.split(r"^   fiberprof ?(\w*)$", done.stdout, flags=re.M)
    sections = dict(zip(parts[1::2], parts[2::2]))
    assert list(sections) == ["", *commands()]
    for name, text in sections.items():
        described = set(re.findall(r"^ {7}(?:-\w, )?(--[\w-]+)(?: \S+)?(?:$|  )", text, re.M))
        assert described == options_of(*name.split()) - {"--help", "--version"}


# What is typed before Tab, and the line after it.
COMPLETIONS = {
    "fiberprof prof": "fiberprof profile ",
    "fiberprof --bud": "fiberprof --budget",
    "fiberprof --mode e": "fiberprof --mode exact ",
    "fiberprof --mode=s": "fiberprof --mode=sample ",
    "fiberprof --by w": "fiberprof --by worker ",
    "fiberprof stats --by w": "fiberprof stats --by w",
    "fiberprof profile --format f": "fiberprof profile --format folded ",
    "fiberprof trace -e sched,a": "fiberprof trace -e sched,alloc",
    "fiberprof --threshold long": "fiberprof --threshold long_slice=",
    "fiberprof stats app": "fiberprof stats app.trace ",
    "fiberprof cpu -o app": "fiberprof cpu -o app.trace ",
    "fiberprof top -- unshar": "fiberprof top -- unshare ",
}
BASH = "PS1='> '; source {share}/bash-completion/completions/fiberprof\n"
SHELLS = {
    "bash": BASH,
    "bash-completion": f"source /usr/share/bash-completion/bash_completion; {BASH}",
    "zsh": "PS1='> '; fpath=({share}/zsh/site-functions $fpath); bindkey -e\n"
    "autoload compinit; compinit -u -D\n",
}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_commands_options_and_values(made, children, monkeypatch, tmp_path, shell):
    (tmp_path / ".zshrc").write_text(SHELLS[shell].format(share=f"'{made / PREFIX}/share'"))
    monkeypatch.setattr(screens, "FIBERPROF", shell.split("-")[0])
    args = ["-d", "-i"] if shell == "zsh" else ["--rcfile", tmp_path / ".zshrc", "-i"]
    children.append(screen := screens.Screen(*args, HOME=tmp_path, ZDOTDIR=tmp_path))
    (screen.folder / "app.trace").touch()
    screen.until(r"^>")

    for typed, completed in COMPLETIONS.items():
        screen.press("C-u", "C-l", typed, "Tab", "@")
        line = re.search(r"^> (.*)@", screen.until(rf"^> {typed}.*@"), re.M)[1]
        # The shells differ in what they put after an option's name or an item of a list.
        assert (line if completed[-1] in " =" else line.rstrip(" =,")) == completed


@pytest.mark.parametrize("is_bare", [True, False], ids=["no-terminfo-or-locale", "utf8"])
def test_the_static_file_draws_top(made, jail, puppet, children, monkeypatch, is_bare):
    monkeypatch.setattr(screens, "FIBERPROF", jail if is_bare else made / "static")
    children.append(screen := screens.Screen("top", "-i", "100ms", "-p", puppet.pid))
    screen.until("q quit")
    perform(puppet, f"run 1 {quote('café')}")

    screen.until(r"^caf\? " if is_bare else "^café ")
    screen.press("q")
    screen.until("exit code 0")
    assert screen.is_restored()


def test_the_static_file_runs_a_command_with_the_callers_groups(jail, tmp_path):
    root = tmp_path / "root"
    (root / "etc").mkdir()
    (root / "etc/passwd").write_text("root:x:0:0::/:/sh\nuser:x:1234:1234::/home/user:/sh\n")
    (root / "etc/group").write_text("user:x:1234:\nin:x:77:other,user\nout:x:78:users\n")
    shutil.copy(shutil.which("busybox"), root / "sh")
    script = "echo $HOME; while read -r line; do echo $line; done </proc/self/status"
    environment = {**os.environ, "SUDO_UID": "1234", "SUDO_GID": "1234"}

    text = output_of(jail, "cpu", "--", "/sh", "-c", script, env=environment)

    assert {"/home/user", "Uid: 1234 1234 1234 1234", "Groups: 77 1234"} <= set(text.splitlines())
