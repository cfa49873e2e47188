url: https://generativelanguage.googleapis.com
key_variables: [GEMINI_API_KEY, GOOGLE_API_KEY]
auth: {header: x-goog-api-key, value: "{key}"}
drop_query: [key]
error_body: '{"error":{"code":{status},"message":{message},"status":{type}}}'
limited_by: model
model: {path: '/models/([^/:]+):', field: model}
tokens:
  # Only input counts against the limit.
  estimate: prompt
  input: [usageMetadata.promptTokenCount, usage.prompt_tokens]
wait_hints:
  - {field: error.details.retryDelay}
answers:
  # retryDelay is unreliable on a daily quota.
  - status: 429
    body: {error.details.violations.quotaId: PerDay}
    means: quota_exhausted
    blame: model
    until: {per: day, timezone: America/Los_Angeles}
  - {status: [402, 429], body: {error.message: ^Your prepayment credits are depleted}, means: quota_exhausted}
  - {status: [400, 403], body: {error.details.reason: ^(API_KEY_INVALID|CONSUMER_SUSPENDED)$}, means: key_invalid}
  - status: 403
    body: {error.message: ^Your (API key was reported as leaked|project has been denied access)}
    means: key_invalid
  - {status: 503, body: {error.status: ^UNAVAILABLE$}, means: overloaded, repeatable: true}
follow_ups:
  made_at: '/(files|cachedContents|batches|fileSearchStores|operations)(/|$)|:(batchGenerateContent|predictLongRunning)$'
  ids: [name, file.name]
  references: ['**.fileUri', '**.file_uri', '**.cachedContent', '**.cached_content', '**.fileName', '**.file_name']
  url_headers: [x-goog-upload-url, x-goog-upload-control-url]
