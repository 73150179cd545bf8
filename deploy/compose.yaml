# A local stack to try things on: docker compose -f deploy/compose.yaml up --build
name: streamlin

x-streamlin: &streamlin
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: on-failure
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  depends_on:
    kafka:
      condition: service_healthy

services:
  kafka:
    image: apache/kafka:4.1.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,CONTROLLER://:9093,STACK://:19092
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,STACK://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTROLLER:PLAINTEXT,STACK:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: STACK
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LOG_RETENTION_HOURS: 24
    # The topic must last as long as the state that remembers a position in it.
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      # Healthy means that the topic is there.
      test: >-
        /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092
        --create --if-not-exists --topic orders --partitions 3
      interval: 15s
      timeout: 30s
      retries: 10

  producer:
    <<: *streamlin
    init: true
    entrypoint: [python, /sample_producer.py]
    command: ["kafka:19092", orders]
    volumes: ["./sample_producer.py:/sample_producer.py:ro"]

  streamlin:
    <<: *streamlin
    command:
      - run
      - kafka://kafka:19092/orders
      - --target=returned
      - --challenger=logistic
      - --state=/data/orders
    environment:
      STREAMLIN_TOKEN: ${STREAMLIN_TOKEN:-}
    ports: ["127.0.0.1:9464:9464"]
    volumes: ["state:/data"]
    stop_grace_period: 60s

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro"]

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      # Viewing needs no login, and there is no account whose password could be guessed.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /dashboards/streamlin.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/streamlin.json:/dashboards/streamlin.json:ro

volumes:
  kafka:
  state:
