# A container's loopback is its own, so both ports listen wider and need their tokens.
listen: 0.0.0.0:8787
admin:
  listen: 0.0.0.0:9787
  token: ${ADMIN_TOKEN}
clients:
  - name: app
    token: ${APP_TOKEN}
upstreams:
  openai:
    provider: openai
    keys: ${OPENAI_API_KEYS}
