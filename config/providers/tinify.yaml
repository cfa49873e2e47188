url: https://api.tinify.com
key_variables: [TINIFY_API_KEY, TINYPNG_API_KEY]
auth: {basic: api}
error_body: '{"error":{type},"message":{message}}'
limits:
  # A paid account is billed past 500, not refused. Uploads, resizes and conversions are POSTs; downloads are free.
  - {requests: 500, per: month, timezone: UTC, match: {method: POST}}
  - {concurrent: 1, scope: key}
  - {concurrent: 3, scope: upstream}
# A spent key must still serve its downloads.
limited_by: resource
resources:
  - {path: /shrink$, name: shrink}
  - {path: '', name: output}
quota_used: Compression-Count
quota_left: Compression-Count-Remaining
answers:
  - {status: 429, path: /output/, body: {message: monthly limit}, means: client_error}
  - {status: 429, body: {message: monthly limit}, means: quota_exhausted, blame: resource}
  - {status: 401, body: {message: ^Credentials are invalid}, means: key_invalid}
follow_ups:
  urls_at: /shrink$
  urls: [output.url]
