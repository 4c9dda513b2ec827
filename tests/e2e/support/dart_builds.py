"""Finding the Dart SDK, and building programs with it."""

import functools
import subprocess

from harness import TARGETS, TOOLCHAINS, cached_build, missing

VERSION = "3.12.1"
BUILD_TIMEOUT_S = 600
LOADS = TARGETS / "dart" / "loads.dart"


def tool(name):
    path = TOOLCHAINS / f"dart-{VERSION}" / "bin" / name
    return path if path.exists() else missing(f"Dart {VERSION}")


def command(*args):
    """A command line of `dart`, which then reports nothing to its makers."""
    return [tool("dart"), "--suppress-analytics", *args]


def dart(*args, **options):
    done = subprocess.run(
        command(*args), capture_output=True, text=True, timeout=BUILD_TIMEOUT_S, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@functools.cache
def build(source, *flags, form="exe", imports=()):
    """The path of what `dart compile FORM` makes of a file. `imports` are the paths it needs."""
    name = source.stem + {"exe": "", "kernel": ".dill", "aot-snapshot": ".aot", "js": ".js"}[form]

    def make(folder):
        dart("compile", form, *flags, "-o", folder / name, source)

    inputs = [source, *imports, VERSION, form, *map(str, flags)]
    return cached_build(f"dart-{source.stem}", inputs, make) / name


def load_command(form, *vm_flags):
    """The command line of loads.dart, in the form "aot", "snapshot" or "jit"."""
    imports = (LOADS.with_name("clocks.dart"),)
    if form == "aot":
        return [build(LOADS, imports=imports)]
    if form == "snapshot":
        snapshot = build(LOADS, form="aot-snapshot", imports=imports)
        return [tool("dartaotruntime"), snapshot]
    kernel = build(LOADS, form="kernel", imports=imports)
    return command(*vm_flags, "run", kernel)
