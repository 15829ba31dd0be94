# The hosted wallet on PostgreSQL, behind a TLS-terminating proxy on the same host. See docs/install.md.
# This file has not been tested with a Docker engine.

services:
  farthing:
    build: .
    restart: unless-stopped
    # Lets in-flight paid requests complete.
    stop_grace_period: 60s
    ports:
      - 127.0.0.1:4020:4020
    environment:
      FARTHING_PUBLIC_URL: ${FARTHING_PUBLIC_URL:?set it to the https address of your proxy}
      FARTHING_MASTER_KEY: ${FARTHING_MASTER_KEY:?make one with openssl rand -hex 32, and keep a copy}
      # sslmode=disable: the database is on the Compose project's private network and publishes no port.
      FARTHING_DATABASE_URL: postgres://farthing:${POSTGRES_PASSWORD}@postgres/farthing?sslmode=disable
    volumes:
      - home:/data
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: farthing
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?make one with openssl rand -hex 16}
    volumes:
      - ledger:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, farthing]
      interval: 2s
      retries: 30

volumes:
  home:
  ledger:
