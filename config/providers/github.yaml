url: https://api.github.com
key_variables: [GITHUB_TOKEN, GH_TOKEN]
error_body: '{"message":{message},"type":{type},"status":"{status}"}'
limits:
  - {concurrent: 100}
limited_by: resource
resources:
  - {path: /search/code$, name: code_search}
  - {path: '^(/api/v3)?/search/', name: search}
  - {path: '^(/api)?/graphql$', name: graphql}
  - {path: '^(/api/v3)?/rate_limit$', name: rate_limit}
  - {path: /dependency-graph/(sbom|snapshots), name: 'dependency_\1'}
  - {path: '^(/api/v3)?/(orgs|enterprises)/[^/]+/audit-log$', name: audit_log}
  - {path: '^(/api/v3)?/scim/', name: scim}
  - {path: '', name: core}
meters:
  - {limit: x-ratelimit-limit, remaining: x-ratelimit-remaining, reset: x-ratelimit-reset}
answers:
  - {status: [403, 429], body: {message: '(?i)secondary rate|abuse detection'}, means: throttled, blame: account, usual_wait: 60s}
  - {status: [403, 429], body: {message: ^Resource not accessible}, means: client_error}
  - {status: [403, 429], headers: {x-ratelimit-remaining: ^0$}, means: throttled}
  - {status: 403, headers: {retry-after: .}, means: throttled, blame: account}
  - {status: 429, means: throttled, blame: account, usual_wait: 60s}
  # Routes that take only an app's credentials say this of a good token too.
  - {status: 401, body: {message: ^Bad credentials}, means: key_invalid, unsure: true}
  - {status: 200, path: /graphql$, body: {errors.type: '^RATE_LIMIT(ED)?$'}, means: throttled, usual_wait: 60s}
