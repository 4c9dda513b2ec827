# shellcheck shell=bash
# A web server that runs each connection on a virtual thread, with ids in its name.

install_packages openjdk-17-jdk-headless maven
scripts/maven-fetch "$FIBERPROF_TOOLCHAINS/helidon-webserver-4.3.2" \
    io.helidon.webserver:helidon-webserver:4.3.2
