url: https://slack.com/api
base_path: /
key_variables: [SLACK_BOT_TOKEN, SLACK_TOKEN]
drop_query: [token]
drop_form: [token]
error_body: '{"ok":false,"error":{type},"message":{message}}'
limited_by: resource
resources:
  - {path: '/([^/]+)$', name: '\1'}
answers:
  # These can also mean a disallowed address, or a token in the request's own multipart body.
  - status: [200, 401]
    body: {ok: ^false$, error: ^(invalid_auth|token_revoked|token_expired|account_inactive)$}
    means: key_invalid
    unsure: true
  - {status: 200, body: {ok: ^false$, error: '^rate_?limited$'}, means: throttled}
  # Part of the work may have been done, and Slack takes GET for writes too.
  - status: 200
    body: {ok: ^false$, error: ^(internal_error|fatal_error|service_unavailable)$}
    means: overloaded
    repeatable: false
  - {status: 200, body: {ok: ^false$}, means: client_error}
