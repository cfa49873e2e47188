url: https://api.stripe.com
key_variables: [STRIPE_API_KEY, STRIPE_SECRET_KEY]
limited_by: resource
resources:
  - {path: '^/v\d/([a-z_]+)', name: '\1'}
answers:
  - {status: 429, body: {error.code: ^lock_timeout$}, means: client_error}
  - {status: 429, headers: {stripe-rate-limited-reason: ^global-}, means: throttled, blame: account}
  - {status: 429, headers: {stripe-rate-limited-reason: ^resource-specific}, means: throttled, blame: request}
  - {status: [500, 502, 503, 504], headers: {stripe-should-retry: ^false$}, means: overloaded, repeatable: false}
  - {status: 401, body: {error.message: ^(Invalid|Expired) API Key provided}, means: key_invalid}
