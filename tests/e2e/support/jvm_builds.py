"""Finding JDKs, building the programs under tests/targets/java, and starting their loads."""

import functools
import json
import os
import re
import subprocess
from pathlib import Path

from harness import TARGETS, TOOLCHAINS, Child, cached_build, missing

BEFORE_VIRTUAL_THREADS, OLDEST, NEWEST = 17, 21, 25
EARLY = "21.0.2"
HELIDON = "4.3.2"
BUILD_TIMEOUT_S = 600
CARRIERS = {"ForkJoinPool-1-worker-1", "ForkJoinPool-1-worker-2"}
SOURCES = TARGETS / "java"
# A small heap and no statistics file, for a quick start that leaves nothing behind.
USUAL_FLAGS = ("-Xmx256m", "-XX:-UsePerfData")


@functools.cache
def jdk(release):
    """The home of a JDK of that release, such as 21."""
    for home in [
        *sorted(TOOLCHAINS.glob("jdk-*/lib/jvm")),
        *sorted(TOOLCHAINS.glob("early-jdk-*/lib/jvm")),
        *sorted(Path("/usr/lib/jvm").glob("*")),
    ]:
        if (home / "bin" / "javac").is_file() and (home / "release").is_file():
            if re.search(rf'^JAVA_VERSION="{release}\b', (home / "release").read_text(), re.M):
                return home
    return missing(f"JDK {release}")


def join_paths(paths):
    return os.pathsep.join(str(path) for path in paths)


@functools.cache
def build(program="virtual", release=OLDEST, jars=()):
    """The class path of a folder of loads, compiled to run on that release and later ones."""
    folders = [SOURCES / "common", SOURCES / program]

    def compile_into(classes):
        files = [file for folder in folders for file in sorted(folder.rglob("*.java"))]
        flags = ["-Xlint:all,-path", "-Werror", "-proc:none", "-cp", join_paths([classes, *jars])]
        done = subprocess.run(
            [jdk(release) / "bin" / "javac", *flags, "-d", classes, *files],
            capture_output=True,
            text=True,
            timeout=BUILD_TIMEOUT_S,
        )
        assert done.returncode == 0, done.stderr

    key = [*folders, str(release), join_paths(jars)]
    return join_paths([cached_build(f"java-{program}", key, compile_into), *jars])


def command(release, name, *args, flags=(), carriers=2, class_path=None):
    """The command line of the load that the class `name` holds."""
    return [
        jdk(release) / "bin" / "java",
        *USUAL_FLAGS,
        f"-Djdk.virtualThreadScheduler.parallelism={carriers}",
        *flags,
        *("-cp", class_path or build(), "Load", name, *args),
    ]


class JavaLoad(Child):
    """A load, ready to run. It takes what `command` takes, and `popen` for subprocess.Popen."""

    def __init__(self, release, name, *args, popen=None, **options):
        super().__init__(command(release, name, *args, **options), **(popen or {}))
        assert self.line() == "ready\n", self.finish()

    def run(self):
        """Runs the load once more, and returns its own counts."""
        self.tell()
        return json.loads(self.line())


def start_shop(java):
    """A Helidon server and its URL, on a release in which a sleep in a monitor pins its thread."""
    jars = sorted((TOOLCHAINS / f"helidon-webserver-{HELIDON}").glob("*.jar"))
    class_path = build("helidon", jars=tuple(jars or missing(f"Helidon {HELIDON}")))
    server = java(OLDEST, "Shop", class_path=class_path)
    return server, f"http://127.0.0.1:{server.run()['port']}/"
