# shellcheck shell=bash
# One JDK from before virtual threads, and the two long-term releases that have them.

install_packages openjdk-17-jdk-headless maven
for version in 21.0.10 25.0.2; do
    install_from_conda "jdk-${version%%.*}" "openjdk=$version"
done

# A JVM that is newer than fiberprof knows, from Debian sid, with the libraries that it runs on. Its
# loader goes beside it, since the launcher finds its home from its own path. apt_in is crystal.sh's.
unpack_later_jvm() {
    local home=$FIBERPROF_TOOLCHAINS/jre-$1 keys=/usr/share/keyrings/debian-archive-keyring.gpg
    local jvm=usr/lib/jvm/java-$1-openjdk-amd64 libraries=usr/lib/x86_64-linux-gnu mirror work file

    [[ ! -x $home/java ]] || return 0
    update_package_lists
    # shellcheck disable=SC2016 # apt expands it
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
    work=$(mktemp -d)
    mkdir -p "$work/lists/partial" "$work/partial" "$home"
    echo "deb [target=Packages signed-by=$keys] $mirror sid main" >"$work/sources.list"
    if apt_in "$work" apt-get update -qq && (cd "$work" && apt_in "$work" apt-get download -qq \
        "openjdk-$1-jre-headless" libc6 libstdc++6 libgcc-s1 zlib1g); then
        say "unpacking JRE $1 in $home"
        for file in "$work"/*.deb; do
            dpkg-deb --extract "$file" "$home"
        done
        find "$home/$jvm" -lname '/etc/*' | while read -r file; do
            ln -sfn "$home$(readlink "$file")" "$file"
        done
        cp "$home/$libraries/ld-linux-x86-64.so.2" "$home/$jvm/bin/loader"
        printf '#!/bin/sh\nexec %s --library-path %s %s "$@"\n' \
            "$home/$jvm/bin/loader" "$home/$libraries" "$home/$jvm/bin/java" >"$home/java"
        chmod +x "$home/java"
    else
        say "JRE $1 needs a mirror of Debian sid that has it; its tests cannot run"
    fi
    rm -r "$work"
}

unpack_later_jvm 27
