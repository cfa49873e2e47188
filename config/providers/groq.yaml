url: https://api.groq.com
key_variables: [GROQ_API_KEY]
error_body: '{"error":{"message":{message},"type":{type},"code":{type}}}'
limited_by: model
tokens:
  estimate: sum
  max_output: [max_tokens, max_completion_tokens, max_output_tokens]
  input: [usage.prompt_tokens, x_groq.usage.prompt_tokens, usage.input_tokens, response.usage.input_tokens]
  output: [usage.completion_tokens, x_groq.usage.completion_tokens, usage.output_tokens, response.usage.output_tokens]
# Requests are per day and tokens per minute. Both refill continuously.
meters:
  - {limit: x-ratelimit-limit-requests, remaining: x-ratelimit-remaining-requests, reset: x-ratelimit-reset-requests}
  - {unit: tokens, limit: x-ratelimit-limit-tokens, remaining: x-ratelimit-remaining-tokens, reset: x-ratelimit-reset-tokens}
wait_hints:
  - {field: error.message, pattern: 'try again in ([0-9][0-9.hms]*s)'}
answers:
  - {status: 400, body: {error.code: ^blocked_api_access$}, means: quota_exhausted}
  - {status: 401, body: {error.code: ^invalid_api_key$}, means: key_invalid}
  - {status: 498, means: overloaded, repeatable: true}
  - {status: 503, body: {error.message: .}, means: overloaded, repeatable: true}
follow_ups:
  made_at: '/(files|batches)(/|$)'
  ids: [id, output_file_id, error_file_id]
  references: ['**.input_file_id']
