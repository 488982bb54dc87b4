# From the top of the repository: docker build -f deploy/image/Dockerfile .
# The first stage runs on the builder's own architecture and cross-compiles, so nothing is emulated.
FROM --platform=$BUILDPLATFORM docker.io/library/debian:12-slim AS build
ENV DEBIAN_FRONTEND=noninteractive
RUN apt-get update && apt-get install -y --no-install-recommends \
        cmake ninja-build clang llvm protobuf-c-compiler

ARG TARGETARCH
COPY deploy/image/toolchain.sh /usr/local/bin/
RUN toolchain.sh "$TARGETARCH" /toolchain.cmake

COPY . /src
RUN cmake -S /src -B /build -G Ninja -DCMAKE_BUILD_TYPE=Release --toolchain /toolchain.cmake \
    && cmake --build /build --target klock_exporter \
    && cmake --install /build --strip --component program --prefix /image/usr \
    && /src/deploy/image/libraries.sh /image "$TARGETARCH" \
    && install -D -m 644 /src/LICENSE /image/usr/share/doc/klock-exporter/copyright

FROM scratch
LABEL org.opencontainers.image.title="klock_exporter" \
      org.opencontainers.image.description="Linux kernel lock contention, for Prometheus" \
      org.opencontainers.image.licenses="MIT"
COPY --from=build /image /
ENV PATH=/usr/bin
EXPOSE 19435
ENTRYPOINT ["/usr/bin/klock_exporter"]
