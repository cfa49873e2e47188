url: https://discord.com/api
base_path: /v10
key_variables: [DISCORD_TOKEN, DISCORD_BOT_TOKEN]
auth: {header: Authorization, value: "Bot {key}"}
error_body: '{"message":{message},"type":{type},"code":0}'
limits:
  - {requests: 50, per: 1s}
# A bucket belongs to a route and to the channel, guild or webhook at its top. A webhook's token stays out of the name.
limited_by: resource
resources:
  - {path: '/(webhooks|interactions)/(\d+)', name: '\1/\2'}
  - {path: '/(channels|guilds)/(\d+)(/[a-z-]+)?(?:/\d+)?(/[a-z-]+)?', name: '\1/\2\3\4', by_method: true}
  - {path: '^(?:/api)?(?:/v\d+)?/([a-z0-9-]+)(/@me)?(?:/\d+)?(/[a-z-]+)?', name: '\1\2\3', by_method: true}
meters:
  - {limit: x-ratelimit-limit, remaining: x-ratelimit-remaining, reset: x-ratelimit-reset-after}
wait_hints:
  - {field: retry_after}
answers:
  - {status: 429, body: {global: ^true$}, means: throttled, blame: account}
  - {status: 429, headers: {x-ratelimit-global: '(?i)true'}, means: throttled, blame: account}
  # A webhook's own token is in the path, so a 401 there says nothing about the bot's.
  - {status: 401, path: '/(webhooks|interactions)/\d+/', means: client_error}
  # So does one from a route that takes only a user's token.
  - {status: 401, body: {code: ^0$}, means: key_invalid, unsure: true}
