# shellcheck shell=bash
# Debian 12's Crystal 1.6, with the libraries that its programs link, shared and static. Later
# compilers come from later Debian releases. Each is only unpacked, with the libraries that it runs
# on, and links its programs against this machine's own.

install_packages crystal libgc-dev libevent-dev libpcre3-dev

# apt_in DIR COMMAND ARGUMENT...: with the sources in DIR, as if nothing were installed.
apt_in() {
    "$2" -o "Dir::Etc::SourceList=$1/sources.list" -o Dir::Etc::SourceParts=/dev/null \
        -o "Dir::State::Lists=$1/lists" -o Dir::State::status=/dev/null -o "Dir::Cache=$1" \
        -o Dir::Cache::Archives=. -o Dir::Cache::pkgcache=cache -o APT::Sandbox::User=root "${@:3}"
}

# download_crystal DIR MIRROR SUITE VERSION
download_crystal() {
    local keys=/usr/share/keyrings/debian-archive-keyring.gpg libraries

    mkdir -p "$1/lists/partial" "$1/partial"
    echo "deb [target=Packages signed-by=$keys] $2 $3 main" >"$1/sources.list"
    apt_in "$1" apt-get update -qq &&
        (cd "$1" && apt_in "$1" apt-get download -qq "crystal=$4.*") || return
    mapfile -t libraries < <(dpkg-deb --field "$1"/crystal_*.deb Depends | tr , '\n' |
        awk '$1 ~ /^lib/ && $1 !~ /^libjs-|-dev$/ { print $1 }')
    apt_in "$1" apt-get install -qq -y --download-only --no-install-recommends "${libraries[@]}"
}

write_crystal_launcher() {
    mkdir -p "$1/bin"
    cat >"$1/bin/crystal" <<LAUNCHER
#!/bin/sh
export CRYSTAL_PATH=lib:$1/usr/lib/crystal/lib
exec $1/usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2 \\
    --library-path $1/usr/lib/x86_64-linux-gnu $1/usr/bin/crystal "\$@"
LAUNCHER
    chmod +x "$1/bin/crystal"
}

# unpack_crystal VERSION SUITE
unpack_crystal() {
    local home=$FIBERPROF_TOOLCHAINS/crystal-$1 mirror download package

    [[ ! -x $home/bin/crystal ]] || return 0
    update_package_lists
    # shellcheck disable=SC2016 # apt expands it
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
    download=$(mktemp -d)
    if [[ -n $mirror ]] && download_crystal "$download" "$mirror" "$2" "$1"; then
        say "unpacking Crystal $1 in $home"
        mkdir -p "$home"
        for package in "$download"/*.deb; do
            dpkg-deb --extract "$package" "$home"
        done
        write_crystal_launcher "$home"
    else
        say "Crystal $1 needs a mirror of Debian $2 that has it; its tests cannot run"
    fi
    rm -r "$download"
}

unpack_crystal 1.14 trixie
unpack_crystal 1.21 sid
