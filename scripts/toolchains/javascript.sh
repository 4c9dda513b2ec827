# shellcheck shell=bash
# JavaScript's linters, at the versions of their lock file, and the browser that tests the pages.

command -v npm >/dev/null || install_packages nodejs npm

install_js_linters() {
    local home=$FIBERPROF_TOOLCHAINS/js-lint

    ! cmp -s scripts/lint/js/package-lock.json "$home/installed.json" || return 0
    say "installing JavaScript's linters in $home"
    install -D -m 644 -t "$home" scripts/lint/js/package*.json
    npm ci --silent --ignore-scripts --no-audit --no-fund --prefix "$home"
    cp "$home/package-lock.json" "$home/installed.json"
}

queue_download npm install_js_linters

install_packages python3-selenium fonts-dejavu-core
if is_installed chromium-driver || [[ $(LC_ALL=C apt-cache policy chromium) == *"Candidate: "[0-9]* ]]
then
    install_packages chromium chromium-driver
else
    say "this distribution has no chromium package; the tests of the pages cannot run"
fi
