# shellcheck shell=bash
# The two long-term releases that have virtual threads. Debian's JDK is from before them.

for version in 21.0.10 25.0.2; do
    queue_download conda install_from_conda "jdk-${version%%.*}" "openjdk=$version"
done
# Its virtual threads have other states and methods than those of later updates.
queue_download conda install_from_conda early-jdk-21 openjdk=21.0.2 --no-deps

# A JVM that is newer than fiberprof knows, from Debian sid, with the libraries that it runs on. Its
# loader goes beside it, since the launcher finds its home from its own path.
unpack_later_jvm() {
    local home=$FIBERPROF_TOOLCHAINS/jre-$1 jvm=usr/lib/jvm/java-$1-openjdk-amd64
    local libraries=usr/lib/x86_64-linux-gnu file

    [[ ! -x $home/java ]] || return 0
    if unpack_from_suite "$home" sid suite_apt download "openjdk-$1-jre-headless" libc6 \
        libstdc++6 libgcc-s1 zlib1g; then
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
}

queue_download debian unpack_later_jvm 27
