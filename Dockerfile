# The runtime base needs libgcc and a glibc no older than the build base's.
ARG BUILD_IMAGE=docker.io/library/rust:1.100-trixie
ARG RUNTIME_IMAGE=gcr.io/distroless/cc-debian13:nonroot

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY . .
# Packed relocations save 2 MiB of memory. They need glibc 2.36, so only the image has them.
# Copied out at once, so that target/ can be a cache mounted for this step only.
RUN cargo rustc --release --locked --bin zonewise -- -Clink-arg=-Wl,-z,pack-relative-relocs \
 && cp target/release/zonewise /zonewise

FROM ${RUNTIME_IMAGE}
LABEL org.opencontainers.image.title="zonewise" \
      org.opencontainers.image.description="Keeps AWS zone names and IDs right on Kubernetes nodes" \
      org.opencontainers.image.licenses="Apache-2.0"
# AWS's endpoints are verified against this bundle, which not every runtime base has.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /zonewise /usr/local/bin/zonewise
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/zonewise"]
CMD ["run"]
