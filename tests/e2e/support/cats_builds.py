"""Building tests/targets/cats against the real cats-effect, and running its loads."""

import functools
import json
import subprocess

from harness import TARGETS, TOOLCHAINS, Child, cached_build, missing
from jvm_builds import BEFORE_VIRTUAL_THREADS, BUILD_TIMEOUT_S, USUAL_FLAGS, jdk, join_paths

SOURCES = TARGETS / "cats"
UNTRACED = ["-Dcats.effect.tracing.mode=none"]
# The optimising compiler would take most of the time of a short run.
QUICK = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
# Each version of the library, and the Scala that it was built for.
VERSIONS = {"3.5.7": "2.13", "3.6.3": "2.13", "3.7.1": "3"}
# For each Scala: the compiler's folder, its class, and the oldest library, which is compiled for.
COMPILERS = {
    "2.13": ("scala-compiler-2.13.16", "scala.tools.nsc.Main", "3.5.7"),
    "3": ("scala3-compiler_3-3.3.7", "dotty.tools.dotc.Main", "3.7.1"),
}


def jars(folder):
    return sorted((TOOLCHAINS / folder).glob("*.jar")) or missing(folder)


def library(version):
    return jars(f"cats-effect_{VERSIONS[version]}-{version}")


@functools.cache
def build(version):
    """The class path of the loads with that version of cats-effect."""
    compiler, main, oldest = COMPILERS[VERSIONS[version]]

    def compile_into(classes):
        java = [jdk(BEFORE_VIRTUAL_THREADS) / "bin" / "java", "-XX:TieredStopAtLevel=1"]
        flags = ["-deprecation", "-feature", "-Werror", "-classpath", join_paths(library(oldest))]
        files = sorted(SOURCES.glob("*.scala"))
        done = subprocess.run(
            [*java, "-cp", join_paths(jars(compiler)), main, *flags, "-d", classes, *files],
            capture_output=True,
            text=True,
            timeout=BUILD_TIMEOUT_S,
        )
        assert done.returncode == 0, done.stdout + done.stderr

    return join_paths([cached_build("cats", [SOURCES, compiler], compile_into), *library(version)])


def location(fiber):
    """The "file:line" of the line in Loads.scala that ends with the comment `fiber`."""
    lines = (SOURCES / "Loads.scala").read_text().splitlines()
    (number,) = [n for n, line in enumerate(lines, 1) if line.endswith(f"// {fiber}")]
    return f"Loads.scala:{number}"


def command(version, release, flags=(), workers=2, class_path=None):
    return [
        jdk(release) / "bin" / "java",
        *USUAL_FLAGS,
        f"-XX:ActiveProcessorCount={workers}",
        *flags,
        *("-cp", class_path or build(version), "Main"),
    ]


class CatsLoad(Child):
    """A JVM whose cats-effect runtime is up and idle: CatsLoad("3.6.3", 17)."""

    def __init__(self, version, release, **options):
        super().__init__(command(version, release, **options))
        assert self.line() == "ready\n", self.finish()

    def run(self, *words):
        """Runs a load of Loads.scala, such as run("cedes", 10, 100), and returns its counts."""
        self.tell(" ".join(str(word) for word in words))
        line = self.line()
        assert line, self.finish()
        return json.loads(line)


def settled(target):
    """Its counters, once its workers have gone to sleep."""
    last = None
    while (counts := target.run("counters")) != last:
        last = counts
    return counts
