# shellcheck shell=bash
# Debian 12's two cloud kernels, only unpacked, for a test to boot under emulation.

unpack_kernel() {
    local version=$1 home=$FIBERPROF_TOOLCHAINS/linux-$1 meta=$2 package download

    ! compgen -G "$home/boot/vmlinuz-*" >/dev/null || return 0
    update_package_lists
    package=$(apt-cache depends "$meta" 2>/dev/null |
        grep -om1 "linux-image-${version}[.][^ ]*" || true)
    if [[ -z $package ]]; then
        say "this distribution has no Linux $version; the tests on that kernel cannot run"
        return
    fi
    say "unpacking $package in $home"
    mkdir -p "$home"
    download=$(mktemp -d)
    (cd "$download" && apt-get download -qq -o APT::Sandbox::User=root "$package")
    dpkg-deb --fsys-tarfile "$download"/*.deb | tar -x -C "$home" ./boot
    rm -r "$download"
}

queue_download debian unpack_kernel 6.1 linux-image-cloud-amd64
queue_download debian unpack_kernel 6.12 linux-image-6.12-cloud-amd64
