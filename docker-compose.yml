# Set NEO4J_PASSWORD and KGVQA_TOKEN, in the environment or in .env, then see docs/neo4j.md.
name: kgvqa

services:
  neo4j:
    image: neo4j:5.26-community
    restart: unless-stopped
    environment:
      NEO4J_AUTH: neo4j/${NEO4J_PASSWORD:?Set NEO4J_PASSWORD to 8 or more characters, with no slash}
      # The page cache holds two generations of the full graph, as it must during an ingest.
      NEO4J_server_memory_pagecache_size: 1500m
      NEO4J_server_memory_heap_initial__size: 2g
      NEO4J_server_memory_heap_max__size: 2g
      NEO4J_dbms_usage__report_enabled: "false"
    ports:
      - 127.0.0.1:7474:7474
      - 127.0.0.1:7687:7687
    volumes:
      - neo4j:/data
    healthcheck:
      # The image reads every NEO4J_ variable as a setting, so the password comes from NEO4J_AUTH.
      test:
        - CMD-SHELL
        - NEO4J_USERNAME=neo4j NEO4J_PASSWORD="$${NEO4J_AUTH#*/}" cypher-shell "RETURN 1"
      interval: 20s
      timeout: 15s
      retries: 5
      start_period: 60s

  kgvqa:
    build: .
    restart: unless-stopped
    command: [serve, --host, 0.0.0.0, --allow-host, kgvqa]
    depends_on:
      neo4j:
        condition: service_healthy
    environment:
      NEO4J_URI: bolt://neo4j:7687
      NEO4J_PASSWORD: ${NEO4J_PASSWORD:?Set NEO4J_PASSWORD to 8 or more characters, with no slash}
      KGVQA_TOKEN: ${KGVQA_TOKEN:?Set KGVQA_TOKEN to a long random text}
    ports:
      - 127.0.0.1:8000:8000
    volumes:
      - kgvqa:/data

volumes:
  neo4j:
  kgvqa:
