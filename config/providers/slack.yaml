url: https://slack.com/api
base_path: /
key_variables: [SLACK_BOT_TOKEN, SLACK_TOKEN]
error_body: '{"ok":false,"error":{type},"message":{message}}'
limited_by: resource
resources:
  - {path: '/([^/]+)$', name: '\1'}
answers:
  - {status: [200, 401], body: {ok: ^false$, error: ^(token_revoked|token_expired|account_inactive)$}, means: key_invalid}
  # This can also mean a disallowed address, or a token that the request itself carried.
  - {status: [200, 401], body: {ok: ^false$, error: ^invalid_auth$}, means: key_invalid, unsure: true}
  - {status: 200, body: {ok: ^false$, error: '^rate_?limited$'}, means: throttled}
  - {status: 200, body: {ok: ^false$, error: ^(internal_error|fatal_error|service_unavailable)$}, means: overloaded}
  - {status: 200, body: {ok: ^false$}, means: client_error}
