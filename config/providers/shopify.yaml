# Each store has a host of its own, so `url` must be given.
url_variable: SHOPIFY_STORE_URL
key_variables: [SHOPIFY_ACCESS_TOKEN]
auth: {header: X-Shopify-Access-Token, value: "{key}"}
error_body: '{"errors":{message},"type":{type}}'
limited_by: resource
resources:
  - {path: /graphql\.json$, name: graphql}
  - {path: '', name: rest}
# The bucket drains in 20 s on most plans, and faster on the rest.
meters:
  - {used: X-Shopify-Shop-Api-Call-Limit, window: 20s}
answers:
  - {status: [402, 423], means: quota_exhausted}
  - {status: 401, body: {errors: Invalid API key or access token}, means: key_invalid}
  - {status: 540, means: overloaded, repeatable: true}
  - {status: 200, path: graphql, body: {errors.extensions.code: ^THROTTLED$}, means: throttled}
