# shellcheck shell=bash
# Both series of Netty, whose event loops the tests use as a scheduler of virtual threads.

for version in 4.1.141.Final 4.2.21.Final; do
    queue_download maven install_from_maven "io.netty:netty-transport:$version"
done
