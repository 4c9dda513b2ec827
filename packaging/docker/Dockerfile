# From the top of the tree: docker build -f packaging/docker/Dockerfile -t fiberprof:0.1.0 .
# docs/operating/install.md says which privileges its container needs.

FROM debian:12-slim AS build
WORKDIR /src
COPY scripts/setup.sh scripts/
# npm fetches the page's chart library.
RUN ["bash", "-ec", "source scripts/setup.sh; install_for_build; install_packages ca-certificates npm"]
COPY . .
RUN make -s -j"$(nproc)" static

FROM scratch
COPY --from=build /src/build/fiberprof-static /usr/bin/fiberprof
COPY --from=build /src/LICENSE /usr/share/doc/fiberprof/
ENV PATH=/usr/bin
ENTRYPOINT ["fiberprof"]
CMD ["--help"]
