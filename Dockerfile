# The hosted wallet. This file has not been tested with a Docker engine.

FROM rust:1.100-trixie AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo build --profile dist --locked --bin farthing && cp target/dist/farthing /usr/local/bin/

FROM debian:trixie-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates curl && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 farthing && install -d -o farthing -g farthing -m 700 /data
COPY --from=build /usr/local/bin/farthing /usr/local/bin/
USER 10001

# Without FARTHING_DATABASE_URL, this directory stores the wallet's database.
ENV FARTHING_HOME=/data
VOLUME /data

# A non-loopback listen address requires an https:// FARTHING_PUBLIC_URL.
EXPOSE 4020
HEALTHCHECK CMD ["curl", "--fail", "--silent", "--max-time", "5", "http://127.0.0.1:4020/healthz"]
ENTRYPOINT ["farthing"]
CMD ["serve", "--listen", "0.0.0.0:4020"]
