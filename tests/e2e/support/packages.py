"""Running make in a copy of the checkout, as someone who installs fiberprof does."""

import os
import shutil
import subprocess

from harness import BUILD, ROOT, need

BUILD_TIMEOUT_S = 900


def copy_objects(folder):
    """What fiberprof is linked from. Lint and test builds may be writing to the rest of BUILD."""
    for part in ("agent", "bpf", "generated", "obj", "uplot"):
        shutil.copytree(BUILD / part, folder / part, symlinks=True)


def copy_checkout(folder):
    """The sources, with the object files of this build, so that make has only to link them."""
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns("build", ".git", ".*_cache"))
    copy_objects(folder / "build")
    return folder


def make(folder, *args, umask=0o077):
    """The strict umask must not show in what is installed."""
    environment = {k: v for k, v in os.environ.items() if k not in ("MAKEFLAGS", "MFLAGS")}
    done = subprocess.run(
        [need("make"), "-s", *args],
        cwd=folder,
        env=environment,
        umask=umask,
        capture_output=True,
        text=True,
        timeout=BUILD_TIMEOUT_S,
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stderr


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}
