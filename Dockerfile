# To use a binary that was built elsewhere, replace this stage with its directory:
#   --build-context build=DIR
FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
# Without --target, the flag would reach procedural macros too, and they cannot be static.
RUN target=$(rustc --print host-tuple) \
 && RUSTFLAGS='-C target-feature=+crt-static' cargo build --release --locked --target "$target" \
 && cp "target/$target/release/queue-steward" /queue-steward

FROM scratch
LABEL org.opencontainers.image.title="queue-steward" \
      org.opencontainers.image.description="Keeps Kueue in step with the cluster" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --chmod=0444 LICENSE /licenses/LICENSE
COPY --from=build --chmod=0555 /queue-steward /queue-steward
# A number, because the kubelet cannot check runAsNonRoot against a name.
USER 65532:65532
EXPOSE 8080 9443
ENTRYPOINT ["/queue-steward"]
CMD ["run", "--http-bind=0.0.0.0:8080"]
