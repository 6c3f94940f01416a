# Both stages are the same Debian release, because the binary links to its glibc.
FROM rust:1-slim-trixie AS build
WORKDIR /build
COPY . .
# The caches keep the compiled dependencies from one build to the next. Cargo goes by file times,
# so without the touch it could take another checkout's Sluice for this one's.
RUN --mount=type=cache,id=sluice-registry,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,id=sluice-target-trixie,target=/build/target,sharing=locked \
    touch src/lib.rs src/main.rs \
    && cargo build --release --locked --bin sluice \
    && install --strip target/release/sluice /usr/local/bin/sluice

FROM debian:trixie-slim
COPY --from=build /usr/local/bin/sluice /usr/local/bin/sluice
# Mount a folder with config.toml here, where the server and every subcommand look for it.
WORKDIR /etc/sluice
# A number, so that Kubernetes can tell that it is not root.
USER 65534:65534
EXPOSE 6033 6034
ENTRYPOINT ["sluice"]
