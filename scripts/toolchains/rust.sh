# shellcheck shell=bash
# The package has cargo, rustfmt and clippy too. It links with the system's C compiler.

queue_download conda install_from_conda rust-1.95.0 rust=1.95.0 --no-deps \
    rust-std-x86_64-unknown-linux-gnu=1.95.0
