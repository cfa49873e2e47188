# OPENAI_API_KEYS=a,b APP_TOKEN=... ADMIN_TOKEN=... docker compose -f docker/compose.yaml up
services:
  penstock:
    build: {context: .., dockerfile: docker/Dockerfile}
    read_only: true
    cap_drop: [ALL]
    stop_grace_period: 35s
    environment:
      OPENAI_API_KEYS: ${OPENAI_API_KEYS:?your keys, with commas between}
      APP_TOKEN: ${APP_TOKEN:?a token that your app gives as its API key}
      ADMIN_TOKEN: ${ADMIN_TOKEN:?a password for the dashboard}
    volumes:
      - ./penstock.yaml:/etc/penstock/penstock.yaml:ro
      - state:/var/lib/penstock
    ports: ["127.0.0.1:8787:8787", "127.0.0.1:9787:9787"]

  prometheus:
    image: prom/prometheus
    volumes: ["./prometheus:/etc/prometheus:ro"]
    ports: ["127.0.0.1:9090:9090"]

volumes:
  state:
