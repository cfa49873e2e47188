-- The shared store's side of one statement from one replica: counts what it used, grants what it asks, and swaps news.
-- It runs atomically, on the store's own clock. Instants in the statement and the reply count from now.

local GATES, ENTRIES, ENTRY_NAMES, GATE_EXPIRIES, SEEN, SETTLED = unpack(KEYS)
local BOARDS = {{KEYS[7], KEYS[8], 50000}, {KEYS[9], KEYS[10], 400000}}
local AT_ONCE = 500
local ENTRIES_PER_WINDOW = 128

local statement = cjson.decode(ARGV[1])
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6

local function exact(number) return string.format('%.17g', number) end

local function load(key, name)
  local packed = redis.call('HGET', key, name)
  return packed and cmsgpack.unpack(packed)
end

-- Each kind of limit keeps `log`, a flat list of instants and amounts, in its own way.
local kinds = {}

kinds.concurrency = {used = function() return 0 end, spend = function() end}

-- One pair: the debt at an instant.
kinds.bucket = {
  used = function(gate, at)
    local debt = gate.log[2] or 0
    return debt > 0 and math.max(0, debt - gate.size / gate.memory * ((at or now) - gate.log[1])) or 0
  end,
  spend = function(gate, at, amount)
    if (gate.log[2] or 0) == 0 or at > gate.log[1] then gate.log = {at, kinds.bucket.used(gate, at)} end
    gate.log[2] = math.max(0, gate.log[2] + amount)
  end,
}

-- Oldest first. Spends close together share a pair, dated by the last.
kinds.window = {
  used = function(gate)
    local live, used = {}, 0
    for index = 1, #gate.log, 2 do
      if gate.log[index] + gate.memory > now then
        live[#live + 1], live[#live + 2] = gate.log[index], gate.log[index + 1]
        used = used + gate.log[index + 1]
      end
    end
    gate.log = live
    return used
  end,
  spend = function(gate, at, amount)
    local log, grain = gate.log, gate.memory / ENTRIES_PER_WINDOW
    if at + gate.memory <= now then return end
    local index = #log + 1
    while index > 1 and log[index - 2] >= at - (amount < 0 and 0.02 or 0) do index = index - 2 end
    if amount < 0 then
      while amount < 0 and log[index] and log[index] <= at + grain + 0.02 do
        log[index + 1], amount = math.max(0, log[index + 1] + amount), log[index + 1] + amount
        index = index + 2
      end
      return
    end
    for near = math.max(1, index - 2), math.min(#log, index), 2 do
      if math.floor(log[near] / grain) == math.floor(at / grain) then
        log[near], log[near + 1] = math.max(log[near], at), log[near + 1] + amount
        return
      end
    end
    table.insert(log, index, amount)
    table.insert(log, index, at)
  end,
}

-- One pair, for the period that `period_end` names.
kinds.calendar = {
  used = function(gate) return gate.log[2] or 0 end,
  spend = function(gate, _, amount) gate.log = {now, math.max(0, (gate.log[2] or 0) + amount)} end,
}

-- Clocks differ, so a period turns when the store's and a replica's both say so. An end that differs long before
-- that is a change of settings.
local function follow_calendar(gate, period_end)
  gate.period_end = gate.period_end or period_end
  if now >= gate.period_end and period_end > gate.period_end then
    gate.log, gate.period_end = {}, period_end
  elseif now + 3600 < math.min(period_end, gate.period_end) then
    gate.period_end = period_end
  end
end

local SUMMED = {'held', 'share', 'pace', 'waiting'}

-- A gate keeps the sums of its replicas' entries, so that no statement need read them all.
local function add_entry(gate, entry, sign)
  for _, field in ipairs(SUMMED) do gate[field] = math.max(0, (gate[field] or 0) + sign * (entry[field] or 0)) end
end

local function save(id, gate, name, entry)
  redis.call('HSET', GATES, id, cmsgpack.pack(gate))
  redis.call('ZADD', GATE_EXPIRIES, exact(now + gate.memory + 2 * 86400), id)
  if entry then
    redis.call('HSET', ENTRIES, name, cmsgpack.pack(entry))
    redis.call('ZADD', ENTRY_NAMES, 0, name)
  else
    redis.call('HDEL', ENTRIES, name)
    redis.call('ZREM', ENTRY_NAMES, name)
  end
end

-- What a silent replica held, or may have used of its share, counts as spent.
local function dismiss(replica, grace)
  local names = redis.call('ZRANGEBYLEX', ENTRY_NAMES, '[' .. replica .. ':', '(' .. replica .. ';', 'LIMIT', 0, AT_ONCE)
  for _, name in ipairs(names) do
    local id = name:sub(#replica + 2)
    local gate, entry = load(GATES, id) or {kind = 'concurrency', memory = 0}, load(ENTRIES, name) or {}
    local used_part = (statement.strict and grace > 0) and 1 or math.min(1, grace / gate.memory)
    local of_share = gate.kind == 'window' and (entry.share or 0) * used_part or 0
    kinds[gate.kind].spend(gate, now, (entry.held or 0) + math.ceil(of_share))
    add_entry(gate, entry, -1)
    save(id, gate, name, nil)
  end
  if #names < AT_ONCE then
    redis.call('ZREM', SEEN, replica)
    redis.call('ZREM', SETTLED, replica)
  end
end

-- Adds the newest of what a replica knows until the gate holds as much. What others have added since they came back
-- was not known to it, and does not count towards that.
local function restore(gate, known)
  local kind, missing = kinds[gate.kind], 0
  for index = 2, #known, 2 do missing = missing + known[index] end
  if gate.kind == 'bucket' and #known > 2 then missing = math.max(0, missing + known[1] * gate.size / gate.memory) end
  missing = missing - (kind.used(gate) + gate.held - (now < (gate.late_until or 0) and gate.late or 0))
  for index = #known - 1, 1, -2 do
    local amount = math.min(missing, known[index + 1])
    if amount > 1e-6 then kind.spend(gate, gate.kind == 'window' and now + known[index] or now, amount) end
    missing = missing - amount
  end
end

local function count_uses(gate, lease, counted_through)
  local sum = 0
  for index = 1, #lease.uses, 3 do
    if lease.uses[index + 2] > counted_through then
      kinds[gate.kind].spend(gate, now + lease.uses[index], lease.uses[index + 1])
      sum = sum + lease.uses[index + 1]
    end
  end
  if lease.period_end ~= gate.period_end then return end
  -- A store that has our last confirmed statement has lost nothing that we know.
  if lease.known and (counted_through == 0 or counted_through < lease.confirmed) then
    restore(gate, lease.known)
    gate.late, gate.late_until = sum + (now < (gate.late_until or 0) and gate.late or 0), now + 3
  end
  local uncounted = lease.least_used - kinds[gate.kind].used(gate)
  if uncounted > 0 then kinds[gate.kind].spend(gate, now, uncounted) end
end

local away

-- The shares of replicas that may be living on them.
local function set_aside(id, gate)
  if gate.share == 0 then return 0 end
  away = away or redis.call('ZRANGEBYSCORE', SETTLED, '-inf', exact(now - statement.life))
  local aside = 0
  for _, replica in ipairs(away) do aside = aside + ((load(ENTRIES, replica .. ':' .. id) or {}).share or 0) end
  if gate.kind == 'bucket' and aside > 0 then
    kinds.bucket.spend(gate, now, aside * math.min(1, (now - (gate.asked_at or 0)) / gate.memory))
  end
  gate.asked_at = now
  return aside
end

-- The first replica to be denied has the next of what comes free, so that neither luck nor small calls starve it.
local function grant(id, gate, lease)
  local has_its_say = gate.claimant == statement.replica and (lease.want > 0 or lease.need == 0)
  if has_its_say or now > (gate.claim_until or 0) then gate.claimant, gate.claim = nil, 0 end
  if lease.want <= 0 then return 0 end
  local aside = set_aside(id, gate)
  local free = gate.size - kinds[gate.kind].used(gate) - gate.held - lease.held - aside - gate.claim
  local amount = math.min(lease.want, math.floor(free + 1e-6), math.max(lease.need, gate.size / (1 + gate.waiting)))
  if amount > 0 and amount >= lease.need then return math.max(lease.need, math.floor(amount)) end
  if lease.need > 0 and not gate.claimant then
    -- A call that waits for a slot may be served by another key, and must not keep this one idle.
    local life = gate.kind == 'concurrency' and math.min(statement.life, 0.01 * (1 + gate.waiting)) or statement.life
    gate.claimant, gate.claim, gate.claim_until = statement.replica, lease.need, now + life
  end
  return 0
end

local function settle(lease)
  local id, name = lease.id, statement.replica .. ':' .. lease.id
  local gate, entry = load(GATES, id) or {log = {}}, load(ENTRIES, name) or {serial = 0}
  gate.kind, gate.size, gate.memory = lease.kind, lease.size, lease.memory
  follow_calendar(gate, lease.period_end)
  kinds[gate.kind].used(gate)
  add_entry(gate, entry, -1)
  count_uses(gate, lease, entry.serial)
  local amount = grant(id, gate, lease)
  local reply = {
    amount = amount, others_held = gate.held, others_waiting = gate.waiting, others_pace = gate.pace, spends = {},
    share = statement.apart and lease.share or math.max(0, math.min(lease.share, gate.size - gate.share)),
  }
  entry = {
    serial = statement.serial, held = lease.held + amount, share = reply.share, pace = lease.pace,
    waiting = amount < lease.need and 1 or 0,
  }
  add_entry(gate, entry, 1)
  save(id, gate, name, entry.held + entry.share + entry.pace + entry.waiting > 0 and entry or nil)
  for index = 1, lease.period_end > gate.period_end and 0 or #gate.log, 2 do
    reply.spends[index] = gate.kind == 'calendar' and 0 or gate.log[index] - now
    reply.spends[index + 1] = gate.log[index + 1]
  end
  return reply
end

-- A board keeps the latest notice under each name, in the order of posting.
local function swap_notices(order, texts, most, own)
  if #own.notices > 0 then
    local stamp = math.max(math.floor(now * 1e6), tonumber(redis.call('ZRANGE', order, -1, -1, 'WITHSCORES')[2] or 0))
    for index, notice in ipairs(own.notices) do
      redis.call('ZADD', order, exact(stamp + index), notice.name)
      redis.call('HSET', texts, notice.name, cmsgpack.pack({statement.replica, now + notice.lasts, notice.text}))
    end
    for _, name in ipairs(redis.call('ZRANGE', order, 0, -most - 1)) do
      redis.call('ZREM', order, name)
      redis.call('HDEL', texts, name)
    end
  end
  local found = redis.call('ZRANGEBYSCORE', order, '(' .. own.cursor, '+inf', 'WITHSCORES', 'LIMIT', 0, AT_ONCE)
  local reply = {cursor = found[#found] or own.cursor, more = #found == 2 * AT_ONCE, notices = {}}
  for index = 1, #found, 2 do
    local notice = load(texts, found[index])
    if notice and notice[1] ~= statement.replica then
      table.insert(reply.notices, {name = found[index], lasts = notice[2] - now, text = notice[3]})
    end
  end
  return reply
end

local last_seen = tonumber(redis.call('ZSCORE', SEEN, statement.replica) or 0)
if statement.enrolled and last_seen == 0 then
  return redis.error_reply('FORGOTTEN the store has lost what it knew of this replica')
end
redis.call('ZADD', SEEN, exact(now), statement.replica)
redis.call('ZADD', SETTLED, statement.apart and 0 or exact(now), statement.replica)
redis.call('HSETNX', GATES, 'epoch', exact(now))

-- After an outage everyone looks dead, so only a replica that has waited for the others may judge.
if statement.enrolled and not statement.apart and now < last_seen + statement.life then
  local silent = redis.call('ZRANGEBYSCORE', SEEN, '-inf', exact(now - statement.grace), 'LIMIT', 0, 1)[1]
  if silent then dismiss(silent, statement.grace) end
  for _, id in ipairs(redis.call('ZRANGEBYSCORE', GATE_EXPIRIES, '-inf', exact(now), 'LIMIT', 0, 20)) do
    redis.call('HDEL', GATES, id)
    redis.call('ZREM', GATE_EXPIRIES, id)
  end
end

local reply = {epoch = redis.call('HGET', GATES, 'epoch'), replicas = redis.call('ZCARD', SEEN), grants = {}, boards = {}}
for index, lease in ipairs(statement.leases) do reply.grants[index] = settle(lease) end
for index, board in ipairs(BOARDS) do
  reply.boards[index] = swap_notices(board[1], board[2], board[3], statement.boards[index])
end
if statement.leaving then dismiss(statement.replica, 0) end
return cjson.encode(reply)
