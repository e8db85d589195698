#!lua
-- One write to a model: counts, votes, samples, head and both streams change together.
-- Redis does not roll a script back, so the head is checked first and written last.
-- After the first five, KEYS are the buckets in the order in which `counts` names them.
local changes, outcome_stream, ledger, sample_hash = unpack(KEYS, 2, 5)
local expected, head, since, version, counts, votes, samples, is_new_generation,
  outcomes, changes_kept, outcomes_kept = unpack(ARGV)

local stored = redis.call('GET', KEYS[1]) or ''
if stored == head then return 1 end -- sent again, after a reply that was lost
if stored ~= expected then return 0 end

if redis.call('XRANGE', changes, since .. '-2', '+', 'COUNT', 1)[1] then
  redis.call('UNLINK', changes) -- left by a write that failed halfway, which this one completes
end
redis.call('XADD', changes, 'MAXLEN', changes_kept, version .. '-1',
  'since', since, 'head', head, 'counts', counts)
if outcomes ~= '' then
  redis.call('XADD', outcome_stream, 'MAXLEN', outcomes_kept, '*', 'outcomes', outcomes)
end

-- Records of [bucket u32][field, 6 bytes][length u8][value], by bucket; no value deletes.
-- Deletions go first, so that a full hash never passes the size of Redis's compact encoding.
local bucket, key_number, pairs_to_set, size = -1, 5, {}, 0
local function flush()
  if size > 0 then redis.call('HSET', KEYS[key_number], unpack(pairs_to_set, 1, size)) end
  size = 0
end
local at, last, read = 1, #counts, struct.unpack
while at <= last do
  local number, field, value
  number, field, value, at = read('<I4c6Bc0', counts, at)
  if number ~= bucket then
    flush()
    bucket, key_number = number, key_number + 1
  end
  if value == '' then
    redis.call('HDEL', KEYS[key_number], field)
  else
    pairs_to_set[size + 1], pairs_to_set[size + 2], size = field, value, size + 2
  end
end
flush()

-- Lua can unpack only a few thousand values at once.
local function call_in_parts(command, hash, values, count)
  for first = 1, count, 1000 do
    redis.call(command, hash, unpack(values, first, math.min(first + 999, count)))
  end
end

-- Records of [key, 16 bytes][length u8][value]; no value deletes.
local function update(hash, records)
  local deleted = {}
  at, size = 1, 0
  while at <= #records do
    local field, value
    field, value, at = read('c16Bc0', records, at)
    if value == '' then
      deleted[#deleted + 1] = field
    else
      pairs_to_set[size + 1], pairs_to_set[size + 2], size = field, value, size + 2
    end
  end
  call_in_parts('HDEL', hash, deleted, #deleted)
  call_in_parts('HSET', hash, pairs_to_set, size)
end
if is_new_generation == '1' then redis.call('UNLINK', ledger) end
update(ledger, votes)
update(sample_hash, samples)

redis.call('SET', KEYS[1], head)
return 1
