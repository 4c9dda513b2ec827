# shellcheck shell=bash
# A web server for Python, whose Tokio is in an extension module.

queue_download pypi install_from_pypi granian-2.8.10 --only-binary :all: granian==2.8.10 \
    click==8.5.1
