# shellcheck shell=bash
# A web server for Python, whose Tokio is in an extension module.

granian=$FIBERPROF_TOOLCHAINS/granian-2.8.10
if [[ ! -x $granian/bin/granian ]]; then
    say "installing granian in $granian"
    "$SYSTEM_PYTHON" -m venv "$granian"
    "$granian/bin/pip" install --quiet --only-binary :all: granian==2.8.10 click==8.5.1
fi
