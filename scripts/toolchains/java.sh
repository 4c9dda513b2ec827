# shellcheck shell=bash
# What the agent is built with, and Java's formatter and linter.

source sdk/jvm/asm.sh
for artifact in "$ASM_ARTIFACT" com.google.googlejavaformat:google-java-format:1.24.0 \
    com.puppycrawl.tools:checkstyle:10.21.4; do
    queue_download maven install_from_maven "$artifact"
done
