"""Building Crystal programs in each form, and running the loads of one."""

import functools
import json
import os
import shutil
import subprocess

from harness import TARGETS, TOOLCHAINS, Child, cached_build, need

BUILD_TIMEOUT_S = 900
LOADS = TARGETS / "crystal" / "loads.cr"

FORMS = {
    "debug": (),
    "release": ("--release",),
    "debug-mt": ("-Dpreview_mt",),
    "release-mt": ("--release", "-Dpreview_mt"),
    "static-no-debug": ("--static", "--no-debug"),
}
# Later compilers, by their version. Without execution contexts, 1.21 has the scheduler and the
# event loop that 1.15 to 1.20 have by default.
LATER_FORMS = {
    "1.14-debug": (),
    "1.14-release": ("--release",),
    "1.21-debug": (),
    "1.21-release": ("--release",),
    "1.21-release-without-mt": ("--release", "-Dwithout_mt"),
}


def output_of(*command, **options):
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=BUILD_TIMEOUT_S, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@functools.cache
def build(*flags, source=LOADS, version=None):
    """The path of what `crystal build` makes of a file. With no version, that is Debian's own."""
    crystal = need(str(TOOLCHAINS / f"crystal-{version}/bin/crystal") if version else "crystal")

    def make(folder):
        environment = {**os.environ, "CRYSTAL_CACHE_DIR": str(folder / "cache")}
        output_of(crystal, "build", *flags, "-o", folder / source.stem, source, env=environment)
        shutil.rmtree(folder / "cache")

    required = [LOADS.with_name("later_loads.cr")] if version and source == LOADS else []
    inputs = [source, *required, output_of(crystal, "--version"), *flags]
    return cached_build(f"crystal-{source.stem}", inputs, make) / source.stem


def build_form(form):
    if form in FORMS:
        return build(*FORMS[form])
    return build(*LATER_FORMS[form], version=form.split("-")[0])


class CrystalLoads(Child):
    """loads.cr, once it waits for orders."""

    def __init__(self, form, program=None, **variables):
        environment = {**os.environ, "CRYSTAL_WORKERS": "2", **variables}
        super().__init__([program or build_form(form)], env=environment)
        assert self.line() == "ready\n"

    def run(self, load, amount):
        """The load's own counts."""
        self.tell(f"{load} {amount}")
        return json.loads(self.line())
