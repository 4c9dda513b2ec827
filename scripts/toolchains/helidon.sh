# shellcheck shell=bash
# A web server that runs each connection on a virtual thread, with ids in its name.

queue_download maven install_from_maven io.helidon.webserver:helidon-webserver:4.3.2
