url: https://api.anthropic.com
key_variables: [ANTHROPIC_API_KEY]
auth: {header: x-api-key, value: "{key}"}
error_body: '{"type":"error","error":{"type":{type},"message":{message}}}'
limited_by: model
tokens:
  # max_tokens reserves nothing, and tokens read from the cache are free.
  estimate: prompt
  input:
    [usage.input_tokens, usage.cache_creation_input_tokens, message.usage.input_tokens,
     message.usage.cache_creation_input_tokens]
  output: [usage.output_tokens, message.usage.output_tokens]
meters:
  - limit: anthropic-ratelimit-requests-limit
    remaining: anthropic-ratelimit-requests-remaining
    reset: anthropic-ratelimit-requests-reset
  - unit: tokens
    limit: anthropic-ratelimit-tokens-limit
    remaining: anthropic-ratelimit-tokens-remaining
    reset: anthropic-ratelimit-tokens-reset
  - unit: input_tokens
    limit: anthropic-ratelimit-input-tokens-limit
    remaining: anthropic-ratelimit-input-tokens-remaining
    reset: anthropic-ratelimit-input-tokens-reset
  - unit: output_tokens
    limit: anthropic-ratelimit-output-tokens-limit
    remaining: anthropic-ratelimit-output-tokens-remaining
    reset: anthropic-ratelimit-output-tokens-reset
wait_hints:
  - {field: error.message, pattern: 'regain access on (\d{4}-\d\d-\d\d at \d\d:\d\d UTC)'}
answers:
  - {status: 429, body: {error.details.error_code: ^enforced_spend_limit_reached$}, means: quota_exhausted}
  - status: 400
    body: {error.message: '^(You have reached your specified (workspace )?API usage limits|Your credit balance is too low)'}
    means: quota_exhausted
  - {status: 402, means: quota_exhausted}
  - {status: 401, body: {error.message: ^CORS requests}, means: client_error}
  - {status: 401, body: {error.type: ^authentication_error$}, means: key_invalid}
  - {status: 529, means: overloaded, repeatable: true}
  - {status: 200, body: {error.type: ^(overloaded_error|api_error)$}, means: overloaded, in_stream: true}
follow_ups:
  made_at: '/(files|messages/batches|skills)(/|$)'
  ids: [id]
  references: ['**.file_id', '**.skill_id']
  urls_at: /messages/batches
  urls: [results_url, data.results_url]
