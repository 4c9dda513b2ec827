# shellcheck shell=bash
# What building and testing need, and how it is installed. Sourced by the other scripts.

BUILD_PACKAGES=(
    make gcc libc6-dev clang llvm pkg-config
    libbpf-dev libelf-dev zlib1g-dev libcapstone-dev libjson-c-dev uthash-dev libdw-dev
    libiberty-dev libprotobuf-c-dev protobuf-c-compiler
)
TEST_PACKAGES=(
    g++ binutils libcmocka-dev clang-format clang-tidy shellcheck python3-pytest python3-venv
    ca-certificates jq wrk caddy bpftrace systemtap-sdt-dev golang-go util-linux mount lld
    qemu-system-x86 busybox-static cpio procps
)
GO_VERSIONS=(1.18.5 1.22.12 1.26.3)
RUFF_VERSION=0.17.8

export FIBERPROF_TOOLCHAINS=${FIBERPROF_TOOLCHAINS:-/opt/fiberprof-toolchains}
RUFF_HOME=$FIBERPROF_TOOLCHAINS/ruff-$RUFF_VERSION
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

# The caddy package starts a public web server, and the tests want only its program.
install_test_packages() {
    local status=0

    if is_installed caddy || [[ ! -d /run/systemd/system ]]; then
        install_packages "${TEST_PACKAGES[@]}"
        return
    fi
    systemctl --quiet mask --runtime caddy.service
    install_packages "${TEST_PACKAGES[@]}" || status=$?
    systemctl --quiet unmask --runtime caddy.service
    if is_installed caddy; then
        systemctl --quiet disable --now caddy.service
    fi
    return "$status"
}

install_ruff() {
    [[ ! -x $RUFF_HOME/bin/ruff ]] || return 0
    say "installing ruff $RUFF_VERSION in $RUFF_HOME"
    "$SYSTEM_PYTHON" -m venv "$RUFF_HOME"
    "$RUFF_HOME/bin/pip" install --quiet "ruff==$RUFF_VERSION"
}

install_go_versions() {
    local version home

    for version in "${GO_VERSIONS[@]}"; do
        home=$FIBERPROF_TOOLCHAINS/go-$version
        if [[ -x $home/bin/go ]]; then
            continue
        elif command -v micromamba >/dev/null; then
            say "installing Go $version in $home"
            micromamba create -q -y -p "$home" -c conda-forge --no-deps "go=$version"
        else
            say "Go $version needs micromamba, which is not installed; its tests cannot run"
        fi
    done
}

# Debian 12's kernel, only unpacked, for a test to boot under emulation.
install_old_kernel() {
    local home=$FIBERPROF_TOOLCHAINS/linux-6.1 package download

    ! compgen -G "$home/boot/vmlinuz-*" >/dev/null || return 0
    update_package_lists
    package=$(apt-cache depends linux-image-cloud-amd64 2>/dev/null |
        grep -om1 'linux-image-6\.1\.[^ ]*' || true)
    if [[ -z $package ]]; then
        say "this distribution has no Linux 6.1; the test on that kernel cannot run"
        return
    fi
    say "unpacking $package in $home"
    mkdir -p "$home"
    download=$(mktemp -d)
    (cd "$download" && apt-get download -qq -o APT::Sandbox::User=root "$package")
    dpkg-deb --fsys-tarfile "$download"/*.deb | tar -x -C "$home" ./boot
    rm -r "$download"
}

install_for_tests() {
    install_for_build
    install_test_packages
    install_perf
    install_ruff
    install_go_versions
    install_old_kernel
}
