# Each resource has a host of its own, so `url` must be given.
url_variable: AZURE_OPENAI_ENDPOINT
key_variables: [AZURE_OPENAI_API_KEY]
auth: {header: api-key, value: "{key}"}
error_body: '{"error":{"code":{type},"type":{type},"message":{message}}}'
limited_by: model
model: {path: '/deployments/([^/]+)', field: model}
meters:
  - limit: x-ratelimit-limit-requests
    remaining: x-ratelimit-remaining-requests
    reset: x-ratelimit-reset-requests
    window: x-ratelimit-renewalperiod-requests
  - unit: tokens
    limit: x-ratelimit-limit-tokens
    remaining: x-ratelimit-remaining-tokens
    reset: x-ratelimit-reset-tokens
    window: x-ratelimit-renewalperiod-tokens
wait_hints:
  - {field: error.message, pattern: 'retry after (\d+ seconds?)'}
answers:
  - {status: 429, body: {error.message: high demand}, means: overloaded, repeatable: true}
  # A day-long wait on a per-minute limit marks one oversized call, and must not park the deployment.
  - {status: 429, body: {error.message: retry after 86400 seconds}, means: client_error}
  - {status: 401, body: {error.message: ^Access denied due to invalid subscription key}, means: key_invalid}
follow_ups:
  made_at: '/(files|batches|uploads|responses|vector_stores|assistants|threads|fine_tuning/jobs)(/|$)'
  ids: [id, response.id, output_file_id, error_file_id]
  references: ['**.previous_response_id', '**.file_id', '**.file_ids', '**.input_file_id', '**.vector_store_ids']
