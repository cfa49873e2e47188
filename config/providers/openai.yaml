url: https://api.openai.com
base_path: /v1
key_variables: [OPENAI_API_KEY]
drop_headers: [OpenAI-Organization, OpenAI-Project]
error_body: '{"error":{"message":{message},"type":{type},"param":null,"code":{type}}}'
limited_by: model
tokens:
  estimate: larger
  max_output: [max_tokens, max_completion_tokens, max_output_tokens]
  input: [usage.prompt_tokens, usage.input_tokens, response.usage.input_tokens]
  output: [usage.completion_tokens, usage.output_tokens, response.usage.output_tokens]
meters:
  - {limit: x-ratelimit-limit-requests, remaining: x-ratelimit-remaining-requests, reset: x-ratelimit-reset-requests}
  - {unit: tokens, limit: x-ratelimit-limit-tokens, remaining: x-ratelimit-remaining-tokens, reset: x-ratelimit-reset-tokens}
  - unit: tokens
    limit: x-ratelimit-limit-project-tokens
    remaining: x-ratelimit-remaining-project-tokens
    reset: x-ratelimit-reset-project-tokens
wait_hints:
  - {field: error.message, pattern: 'try again in ([0-9][0-9.hms]*s)'}
answers:
  - status: 429
    body: {error.code: '^(insufficient_quota|credit_balance_exhausted|(organization|project)_(spend|usage)_limit_exceeded)$'}
    means: quota_exhausted
  - {status: 429, body: {error.type: ^insufficient_quota$}, means: quota_exhausted}
  - {status: 429, ascending: {error.message: '^Request too large.*Limit (\d+), Requested (\d+)'}, means: client_error}
  - {status: 401, body: {error.code: ^invalid_api_key$}, means: key_invalid}
  - {status: 401, body: {error.message: ^Incorrect API key provided}, means: key_invalid}
  - {status: 401, body: {error.code: ^(mismatched_(organization|project)|ip_not_authorized)$}, means: client_error}
  - {status: 401, body: {error.message: 'Missing scopes:|IP (is )?not authorized'}, means: client_error}
  - {status: [200, 503], body: {error.code: ^server_is_overloaded$}, means: overloaded, repeatable: true, in_stream: true}
follow_ups:
  made_at: '/(files|batches|uploads|responses|conversations|vector_stores|assistants|threads|containers|videos|evals|fine_tuning/jobs)(/|$)'
  ids: [id, response.id, file.id, output_file_id, error_file_id, fine_tuned_model]
  references:
    [model, '**.previous_response_id', '**.conversation', '**.file_id', '**.file_ids', '**.input_file_id', '**.training_file',
     '**.vector_store_ids', '**.assistant_id', '**.container']
