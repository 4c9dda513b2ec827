# shellcheck shell=bash
# What building and testing need, and how it is installed. Sourced by the other scripts.

BUILD_PACKAGES=(
    make gcc libc6-dev clang llvm pkg-config
    libbpf-dev libelf-dev zlib1g-dev libcapstone-dev libjson-c-dev uthash-dev libdw-dev
    libiberty-dev libprotobuf-c-dev protobuf-c-compiler libncurses-dev libwebsockets-dev libbz2-dev
)
TEST_PACKAGES=(
    g++ binutils libcmocka-dev clang-format clang-tidy shellcheck python3-pytest python3-venv
    ca-certificates jq strace wrk caddy bpftrace systemtap-sdt-dev golang-go util-linux mount lld
    qemu-system-x86 busybox-static cpio procps python3-pytest-xdist python3-websockets libclang-rt-dev
    openjdk-17-jdk-headless maven
)
RUFF_VERSION=0.17.8

export FIBERPROF_TOOLCHAINS=${FIBERPROF_TOOLCHAINS:-/opt/fiberprof-toolchains}
# The distribution's own, which has its pytest; another python3 may come first in PATH.
SYSTEM_PYTHON=/usr/bin/python3

say() {
    echo "${0##*/}: $*" >&2
}

die() {
    say "$@"
    exit 1
}

begin_as_root() {
    [[ $EUID -eq 0 ]] || die "installing packages and loading BPF programs need root; run: sudo $0"
    command -v apt-get >/dev/null ||
        die "this is not Debian or Ubuntu; install what scripts/setup.sh lists, then run make"
    # So that a later make without sudo can write there.
    trap '[[ ! -d build ]] || chown -R --reference=. build' EXIT
}

is_installed() {
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]
}

update_package_lists() {
    [[ -n ${lists_updated:-} ]] || apt-get update -qq
    lists_updated=yes
}

install_packages() {
    local package missing=()

    for package; do
        is_installed "$package" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    say "installing ${missing[*]}"
    update_package_lists
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        -o DPkg::Lock::Timeout=120 "${missing[@]}"
}

# Most Ubuntu releases have bpftool only among a kernel's tools. Any kernel's will do.
install_bpftool() {
    if is_installed bpftool || compgen -G '/usr/lib/linux-tools/*/bpftool' >/dev/null; then
        return
    fi
    update_package_lists
    if [[ $(LC_ALL=C apt-cache policy bpftool) == *"Candidate: "[0-9]* ]]; then
        install_packages bpftool
    else
        install_packages linux-tools-generic
    fi
}

# Likewise perf, which the tests compare CPU times with.
install_perf() {
    if is_installed linux-perf || compgen -G '/usr/lib/linux-tools/*/perf' >/dev/null; then
        return
    fi
    update_package_lists
    if [[ $(LC_ALL=C apt-cache policy linux-perf) == *"Candidate: "[0-9]* ]]; then
        install_packages linux-perf
    else
        install_packages linux-tools-generic
    fi
}

install_for_build() {
    install_packages "${BUILD_PACKAGES[@]}"
    install_bpftool
}

# install_without_service SERVER [PACKAGE...]: the tests want the program of the package SERVER,
# but not the public server that it would start.
install_without_service() {
    local status=0

    if is_installed "$1" || [[ ! -d /run/systemd/system ]]; then
        install_packages "$@"
        return
    fi
    systemctl --quiet mask --runtime "$1.service"
    install_packages "$@" || status=$?
    systemctl --quiet unmask --runtime "$1.service"
    if is_installed "$1"; then
        systemctl --quiet disable --now "$1.service"
    fi
    return "$status"
}

install_test_packages() {
    install_without_service caddy "${TEST_PACKAGES[@]}"
}

# install_from_pypi PROGRAM-VERSION ARGUMENT...: what pip installs, in that folder of
# $FIBERPROF_TOOLCHAINS.
install_from_pypi() {
    local home=$FIBERPROF_TOOLCHAINS/$1

    [[ ! -x $home/bin/${1%-*} ]] || return 0
    say "installing $1 in $home"
    "$SYSTEM_PYTHON" -m venv "$home"
    "$home/bin/pip" install --quiet "${@:2}"
}

# install_from_maven GROUP:ARTIFACT:VERSION: in $FIBERPROF_TOOLCHAINS/ARTIFACT-VERSION.
install_from_maven() {
    local name=${1#*:}

    scripts/maven-fetch "$FIBERPROF_TOOLCHAINS/${name/:/-}" "$1"
}

# install_from_conda DIR PACKAGE=VERSION [OPTION...]: in $FIBERPROF_TOOLCHAINS/DIR.
install_from_conda() {
    local home=$FIBERPROF_TOOLCHAINS/$1 package=$2

    shift 2
    if compgen -G "$home/conda-meta/${package%%=*}-*.json" >/dev/null; then
        return
    elif command -v micromamba >/dev/null; then
        say "installing $package in $home"
        micromamba create -q -y -p "$home" -c conda-forge "$@" "$package"
    else
        say "$package needs micromamba, which is not installed; its tests cannot run"
    fi
}

# apt-get for unpack_from_suite: with this folder's sources, as if nothing were installed.
suite_apt() {
    apt-get -qq -o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=/dev/null \
        -o "Dir::State::Lists=$PWD/lists" -o Dir::State::status=/dev/null -o "Dir::Cache=$PWD" \
        -o Dir::Cache::Archives=. -o Dir::Cache::pkgcache=cache -o APT::Sandbox::User=root "$@"
}

# unpack_from_suite HOME SUITE COMMAND...: unpacks the packages that COMMAND downloads, with
# suite_apt, from another release of Debian on this machine's own mirror.
unpack_from_suite() {
    local home=$1 suite=$2 keys=/usr/share/keyrings/debian-archive-keyring.gpg mirror work status=0

    shift 2
    update_package_lists
    # shellcheck disable=SC2016 # apt expands it
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
    [[ -n $mirror ]] || return
    say "unpacking packages of Debian $suite in $home"
    work=$(mktemp -d)
    mkdir -p "$work/lists/partial" "$work/partial" "$home"
    echo "deb [target=Packages signed-by=$keys] $mirror $suite main" >"$work/sources.list"
    (cd "$work" && suite_apt update && "$@" &&
        printf '%s\0' ./*.deb | xargs -0 -I{} dpkg-deb --extract {} "$home") || status=$?
    rm -r "$work"
    return "$status"
}

declare -A queued_downloads

# queue_download REGISTRY COMMAND...: COMMAND runs once every Debian package is installed. Commands
# of one registry share its client's cache and locks, so they run in order; registries run at once.
queue_download() {
    queued_downloads[$1]+="$(printf '%q ' "${@:2}")"$'\n'
}

run_queued_downloads() {
    local registry failures=()
    local -A pids

    for registry in "${!queued_downloads[@]}"; do
        # Unlike a job started with &, a process substitution ends on Ctrl-C.
        : < <(eval "${queued_downloads[$registry]}" >&2)
        pids[$registry]=$!
    done
    for registry in "${!pids[@]}"; do
        wait "${pids[$registry]}" || failures+=("$registry")
    done
    ((${#failures[@]} == 0)) || die "could not install from: ${failures[*]}"
}

# Each file there installs or queues one more thing that tests need, and leaves alone what is in
# place.
install_toolchains() {
    local script

    for script in scripts/toolchains/*.sh; do
        # shellcheck source=/dev/null
        source "$script"
    done
    run_queued_downloads
}

install_for_tests() {
    install_for_build
    install_test_packages
    install_perf
    queue_download pypi install_from_pypi "ruff-$RUFF_VERSION" "ruff==$RUFF_VERSION"
    install_toolchains
}
