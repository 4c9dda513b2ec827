"""Building the Rust programs against the oldest and the newest Tokio."""

import functools
import os
import shutil
import subprocess

from harness import TARGETS, TOOLCHAINS, cached_build, missing

RUST = "1.95.0"
SOURCES = TARGETS / "rust"
BUILD_TIMEOUT_S = 900

# The package, the profile, further arguments for cargo, and flags for rustc.
FORMS = {
    "newest": ("newest", "release", ["--features", "server", "--bins", "--examples"], ""),
    "newest-lto": ("newest", "lto", ["--bin", "load"], ""),
    # Also for a fixed address, with a Tokio that is not: its vtables are then in two sections.
    "newest-unstable": (
        *("newest", "release", ["--bin", "load", "--", "-C", "relocation-model=static"]),
        "--cfg tokio_unstable -C symbol-mangling-version=v0",
    ),
    "newest-debug": ("newest", "dev", ["--bin", "load"], ""),
    "oldest": ("oldest", "release", [], ""),
    "oldest-lto": ("oldest", "lto", ["--bin", "load"], ""),
}
PROGRAMS = ("load", "crowd", "busy", "waits", "server", "examples/liblibrary.so")


@functools.cache
def _folder(form):
    package, profile, arguments, flags = FORMS[form]
    tools = TOOLCHAINS / f"rust-{RUST}" / "bin"
    if not (tools / "cargo").exists():
        missing(f"Rust {RUST}")
    # Kept, so that a change to a load does not compile Tokio again.
    work = TOOLCHAINS / "builds" / f"cargo-{form}"

    def make(folder):
        verb = "rustc" if "--" in arguments else "build"
        command = [tools / "cargo", verb, "--locked", "-j1", "--profile", profile, *arguments]
        settings = {"RUSTC": tools / "rustc", "RUSTFLAGS": flags, "CARGO_TARGET_DIR": work}
        done = subprocess.run(
            command,
            cwd=SOURCES / package,
            env={**os.environ, **settings},
            capture_output=True,
            text=True,
            timeout=BUILD_TIMEOUT_S,
        )
        assert done.returncode == 0, done.stderr
        for name in PROGRAMS:
            built = work / profile.replace("dev", "debug") / name
            if built.exists():
                shutil.copy(built, folder)
                subprocess.run(
                    ["strip", "-o", folder / f"{built.name}-stripped", built], check=True
                )

    inputs = [SOURCES / "src", SOURCES / package, RUST, repr(FORMS[form])]
    return cached_build(f"tokio-{form}", inputs, make)


def program(form="newest", name="load"):
    """`form` is one of FORMS, maybe followed by -stripped."""
    plain = form.removesuffix("-stripped")
    return _folder(plain) / (name + form.removeprefix(plain))
