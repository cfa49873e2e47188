# What every upstream starts from. A preset, and then the upstream's own settings, replace these one by one.
auth: {header: Authorization, value: "Bearer {key}"}
error_body: '{"error":{"type":{type},"message":{message}}}'
model: {field: model}
resources:
  - {path: '^/(?:api/)?(?:v\d[^/]*/)?([^/]+)', name: '\1'}
tokens:
  estimate: sum
  max_output: [max_tokens, max_completion_tokens, max_output_tokens]
  input: [usage.prompt_tokens, usage.input_tokens, message.usage.input_tokens, response.usage.input_tokens]
  output: [usage.completion_tokens, usage.output_tokens, message.usage.output_tokens, response.usage.output_tokens]
