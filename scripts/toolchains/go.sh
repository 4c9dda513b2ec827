# shellcheck shell=bash
# The oldest Go that is supported, two between, and the newest. Debian's is a fifth.

for version in 1.18.5 1.22.12 1.26.3; do
    queue_download conda install_from_conda "go-$version" "go=$version" --no-deps
done

# The go command checks what it downloads against go.sum, or else Go's checksum database.
download_go_modules() {
    GOMODCACHE=$FIBERPROF_TOOLCHAINS/go-modules GOFLAGS=-modcacherw go mod download "$@"
}

# Go publishes each release as a module too. That has no executable bits, and hides its go.mod.
install_go_from_proxy() {
    local home=$FIBERPROF_TOOLCHAINS/go-$1 modules=$FIBERPROF_TOOLCHAINS/go-modules
    local module=golang.org/toolchain@v0.0.1-go$1.linux-amd64

    [[ ! -x $home/go/bin/go ]] || return 0
    say "installing go $1 in $home"
    mkdir -p "$home"
    (cd "$home" && download_go_modules "$module")
    chmod -R +x "$modules/$module"/{bin,pkg/tool}
    cp "$modules/$module"/src/{_,}go.mod
    cp "$modules/$module"/src/cmd/{_,}go.mod
    mv "$modules/$module" "$home/go"
    rm -r "$modules/cache/download/golang.org/toolchain"
}

download_modules_of_targets() {
    (cd tests/targets/go && download_go_modules)
}

queue_download go install_go_from_proxy 1.27.1
queue_download go download_modules_of_targets
