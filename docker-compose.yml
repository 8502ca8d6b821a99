# Needs NEO4J_PASSWORD and NISTOR_ADMIN_TOKEN; see docs/deploy.md.
name: nistor

x-role: &role
  build:
    context: .
    dockerfile: deploy/Dockerfile
  init: true
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Any other setting, and the secrets of your sources.
  env_file:
    - path: .env
      required: false
  environment: &database
    NEO4J_URI: bolt://neo4j:7687
    NEO4J_PASSWORD: ${NEO4J_PASSWORD:?choose a password of at least 8 characters, with no slash}
  depends_on:
    neo4j:
      condition: service_healthy
  healthcheck:
    test: [CMD, nistor, ping]
    interval: 30s
    timeout: 20s

services:
  neo4j:
    image: neo4j:2026.11.0
    restart: unless-stopped
    stop_grace_period: 2m
    environment:
      NEO4J_AUTH: neo4j/${NEO4J_PASSWORD:?choose a password of at least 8 characters, with no slash}
      NEO4J_server_memory_heap_max__size: ${NISTOR_NEO4J_HEAP:-2g}
      NEO4J_server_memory_pagecache_size: ${NISTOR_NEO4J_PAGE_CACHE:-1g}
      NEO4J_dbms_usage__report_enabled: "false"
      NEO4J_client_allow__telemetry: "false"
      NEO4J_server_fleet__discovery_enabled: "false"
      NEO4J_dbms_fleet__manager_enabled: "false"
    # Community has no roles: whoever signs in here can change Nistor's users too.
    ports:
      - 127.0.0.1:7474:7474
      - 127.0.0.1:7687:7687
    volumes:
      - neo4j-data:/data
      - neo4j-logs:/logs
    healthcheck:
      test: [CMD-SHELL, 'NEO4J_USERNAME=neo4j NEO4J_PASSWORD="$${NEO4J_AUTH#*/}" cypher-shell "RETURN 1"']
      interval: 10s
      timeout: 20s
      retries: 6
      start_period: 3m

  backend:
    <<: *role
    command: [serve]
    environment:
      <<: *database
      NISTOR_ADMIN_TOKEN: ${NISTOR_ADMIN_TOKEN:?choose a long random token for the first administrator}
    ports:
      - ${NISTOR_PUBLISH:-127.0.0.1:8080}:8080
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:8080/health/ready", timeout=5)
      interval: 10s
      timeout: 10s
      start_period: 10m

  compiler:
    <<: *role
    command: [compile, /workspace, --every, "${NISTOR_EVERY:-5m}"]
    environment:
      <<: *database
      NISTOR_HISTORY_DAYS: ${NISTOR_HISTORY_DAYS:-}
    volumes:
      - ${NISTOR_WORKSPACE:-./nistor/demo/shop}:/workspace:ro

  scheduler:
    <<: *role
    command: [scheduler]

volumes:
  neo4j-data:
  neo4j-logs:
