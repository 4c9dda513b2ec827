# shellcheck shell=bash
# Each supported series of cats-effect, and compilers for both dialects of Scala.

for artifact in org.scala-lang:{scala-compiler:2.13.16,scala3-compiler_3:3.3.7} \
    org.typelevel:cats-effect_{2.13:3.5.7,2.13:3.6.3,3:3.7.1}; do
    queue_download maven install_from_maven "$artifact"
done
