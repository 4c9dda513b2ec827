# shellcheck shell=bash
# A second C library, whose loader keeps thread-local storage in its own way.

install_packages musl-tools
