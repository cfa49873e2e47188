# yaml-language-server: $schema=penstock.schema.json
#
# Only `upstreams` is required. Penstock reads this file again whenever it changes.
# Check it with: penstock check -c FILE. Every setting is in docs/configuration.md.

listen: 127.0.0.1:8787            # where apps connect; anything wider than loopback needs `clients`
admin:
  listen: 127.0.0.1:9787          # the dashboard, /metrics, /healthz and /readyz

# state: redis://redis:6379       # makes replicas share one allowance; the default is a local file

# clients:                        # each app gives its token to its SDK as the API key
#   - {name: web, token: "${WEB_TOKEN}", weight: 3}
#   - {name: batch, token: "${BATCH_TOKEN}", priority: low}

upstreams:
  openai:                         # the base URL for apps is http://127.0.0.1:8787/openai/v1
    provider: openai              # a preset: the URL, where the key goes, and what its answers mean
    keys: ${OPENAI_API_KEYS}      # one key, or several with commas between

    # Limits are learned from the provider's answers. State those that must never be passed.
    # limits:
    #   - {requests: 500, per: 1m}
    #   - {tokens: 90000, per: 1m, by: model}

  # shop:                         # any other API needs no preset
  #   url: https://api.example.com/v2
  #   auth: {header: X-Api-Key}
  #   keys_file: shop-keys.txt    # one key a line
  #   limits:
  #     - {requests: 10, per: 1s, burst: 20}
  #     - {requests: 50000, per: month}
