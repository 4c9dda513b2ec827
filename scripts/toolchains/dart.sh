# shellcheck shell=bash

install_dart() {
    install_from_conda "dart-$1" "dart-sdk=$1"
    # The package leaves out this file of the SDK, which `dart analyze` reads.
    if [[ -d $FIBERPROF_TOOLCHAINS/dart-$1 ]]; then
        echo "$1" >"$FIBERPROF_TOOLCHAINS/dart-$1/version"
    fi
}

queue_download conda install_dart 3.12.1
