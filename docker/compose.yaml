# Aloft on one machine: the API and two workers, on PostgreSQL and Temporal. docs/deploy.md is the guide.
# The passwords come from .env beside this file.
name: aloft

x-aloft-environment: &aloft-environment
  ALOFT_DATABASE_URL: postgres://aloft@postgres/aloft?sslmode=disable
  PGPASSWORD: ${ALOFT_DB_PASSWORD:?put it in .env, as docs/deploy.md shows}
  ALOFT_KEY_FILE: /srv/aloft/key/secret.key
  ALOFT_BLOBS_URL: /srv/aloft/blobs
  ALOFT_TEMPORAL_ADDRESS: temporal:7233

x-aloft: &aloft
  image: ${ALOFT_IMAGE:-localhost/aloft}
  environment: *aloft-environment
  volumes:
    - key:/srv/aloft/key
    - blobs:/srv/aloft/blobs
    - ./config.yaml:/var/lib/aloft/config.yaml:ro
    - ${ALOFT_SITE_FILES:-./sites}:/home/aloft:ro
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-serving: &serving
  <<: *aloft
  restart: unless-stopped
  depends_on:
    setup: {condition: service_completed_successfully}
  healthcheck:
    test: [CMD, curl, --fail-with-body, --silent, --noproxy, "*", "http://127.0.0.1:9090/readyz"]
    interval: 5s
    timeout: 5s
    start_period: 1m

services:
  api:
    <<: *serving
    command: [api, --host, 0.0.0.0, --port, "46600", --metrics, "0.0.0.0:9090"]
    environment:
      <<: *aloft-environment
      ALOFT_INITIAL_ADMIN: ${ALOFT_INITIAL_ADMIN:?put NAME:PASSWORD in .env, as docs/deploy.md shows}
    ports: ["${ALOFT_PUBLISH:-127.0.0.1:46600}:46600"]
    # api_server.drain_seconds and 20 s, with some to spare.
    stop_grace_period: 30s

  worker:
    <<: *serving
    command: [worker, --metrics, "0.0.0.0:9090"]
    environment:
      <<: *aloft-environment
      # It advertises its host name, which is the container's id and which Docker's DNS knows.
      ALOFT_WORKER_LISTEN: 0.0.0.0:46601
    deploy: {replicas: 2}
    stop_grace_period: 25s

  setup:
    <<: *aloft
    command: [setup]
    depends_on:
      postgres: {condition: service_healthy}
      temporal: {condition: service_healthy}

  postgres:
    image: ${POSTGRES_IMAGE:-postgres:17}
    restart: unless-stopped
    command: [postgres, -c, max_connections=200]
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put it in .env, as docs/deploy.md shows}
      ALOFT_DB_PASSWORD: ${ALOFT_DB_PASSWORD:?put it in .env, as docs/deploy.md shows}
      TEMPORAL_DB_PASSWORD: ${TEMPORAL_DB_PASSWORD:?put it in .env, as docs/deploy.md shows}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    shm_size: 256mb
    healthcheck:
      # Over TCP, since the server that runs databases.sql listens only on a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres]
      interval: 5s
      timeout: 5s
      start_period: 2m
    stop_grace_period: 1m

  temporal-schema:
    image: temporalio/admin-tools:${TEMPORAL_VERSION:-1.31.0}
    entrypoint: [sh, /temporal-schema.sh]
    environment:
      SQL_PLUGIN: postgres12
      SQL_HOST: postgres
      SQL_PORT: "5432"
      SQL_USER: temporal
      SQL_PASSWORD: ${TEMPORAL_DB_PASSWORD:?put it in .env, as docs/deploy.md shows}
    volumes: ["./temporal-schema.sh:/temporal-schema.sh:ro"]
    depends_on:
      postgres: {condition: service_healthy}

  # It has no authentication, so none of its ports is published.
  temporal:
    image: temporalio/server:${TEMPORAL_VERSION:-1.31.0}
    restart: unless-stopped
    environment:
      DB: postgres12
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: ${TEMPORAL_DB_PASSWORD:?put it in .env, as docs/deploy.md shows}
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/aloft/dynamicconfig.yaml
      LOG_LEVEL: warn
    volumes: ["../temporal-config:/etc/temporal/aloft:ro"]
    depends_on:
      temporal-schema: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "7233"]
      interval: 5s
      timeout: 5s
      start_period: 2m
    stop_grace_period: 30s

  # The API serves Temporal's UI to admins: `aloft api ui`. This one is for when the API is down. It asks for
  # no password, so it only reads, listens on loopback, and starts only by `docker compose up temporal-ui`.
  temporal-ui:
    image: temporalio/ui:${TEMPORAL_UI_VERSION:-2.49.1}
    profiles: [ui]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_DEFAULT_NAMESPACE: aloft
      TEMPORAL_DISABLE_WRITE_ACTIONS: "true"
      TEMPORAL_DISABLE_NEWS_FETCH: "true"
    ports: ["127.0.0.1:8080:8080"]
    depends_on:
      temporal: {condition: service_healthy}

volumes:
  postgres:
  key:
  blobs:
