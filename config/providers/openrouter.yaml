url: https://openrouter.ai/api
base_path: /v1
key_variables: [OPENROUTER_API_KEY]
error_body: '{"error":{"code":{status},"type":{type},"message":{message}}}'
limited_by: model
answers:
  # The daily quota covers the free models, and leaves the paid ones alone.
  - {status: 429, body: {error.message: free-models-per-day}, means: quota_exhausted, blame: model}
  - {status: 429, body: {error.metadata.limit_source: _daily$}, means: quota_exhausted, blame: model}
  - {status: 429, body: {error.metadata.provider_code: .}, means: overloaded, repeatable: true}
  - {status: 402, body: {error.metadata.reason: ^in_flight_budget_exhausted$}, means: throttled, blame: account}
  - {status: 402, body: {error.message: 'requires more credits, or fewer max_tokens'}, means: client_error}
  - {status: 402, means: quota_exhausted, blame: key}
  - {status: 403, body: {error.message: ^Key limit exceeded}, means: quota_exhausted, blame: key}
  - {status: 401, body: {error.code: ^401$}, means: key_invalid, unsure: true}
  - {status: 503, body: {error.code: ^503$}, means: overloaded, repeatable: true}
  - {status: 200, body: {choices.finish_reason: ^error$}, means: overloaded, in_stream: true}
