# shellcheck shell=bash
# What checks the files under packaging/: systemd-analyze, and Kubernetes's schemas.

install_packages systemd python3-yaml
queue_download pypi install_from_pypi kubernetes-validate-1.37.0 kubernetes-validate==1.37.0
