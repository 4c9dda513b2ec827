# shellcheck shell=bash
# Debian 12's Crystal 1.6, with the libraries that its programs link, shared and static. Later
# compilers come from later Debian releases. Each is only unpacked, with the libraries that it runs
# on, and links its programs against this machine's own.

install_packages crystal libgc-dev libevent-dev libpcre3-dev

# download_crystal VERSION
download_crystal() {
    local libraries

    suite_apt download "crystal=$1.*" || return
    mapfile -t libraries < <(dpkg-deb --field crystal_*.deb Depends | tr , '\n' |
        awk '$1 ~ /^lib/ && $1 !~ /^libjs-|-dev$/ { print $1 }')
    suite_apt install -y --download-only --no-install-recommends "${libraries[@]}"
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
    local home=$FIBERPROF_TOOLCHAINS/crystal-$1

    [[ ! -x $home/bin/crystal ]] || return 0
    if unpack_from_suite "$home" "$2" download_crystal "$1"; then
        write_crystal_launcher "$home"
    else
        say "Crystal $1 needs a mirror of Debian $2 that has it; its tests cannot run"
    fi
}

queue_download debian unpack_crystal 1.14 trixie
queue_download debian unpack_crystal 1.21 sid
