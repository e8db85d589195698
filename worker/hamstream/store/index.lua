#!lua
-- Appends places to the id index and moves its offsets, unless they are not the expected ones.
-- KEYS are the state and then the buckets of the generation `declared`.
-- Returns nil for wrong offsets, and else the generation that the places belong in.
-- If that is not the declared one, nothing was written.
local format, moves, places, count, per_generation, generations, buckets, declared = unpack(ARGV)

moves = cmsgpack.unpack(moves)
for _, move in ipairs(moves) do
  if (redis.call('HGET', KEYS[1], move[1]) or '0') ~= move[2] then return nil end
end

local state = redis.call('HMGET', KEYS[1], 'generation', 'filled')
local generation, filled = tonumber(state[1]) or 0, tonumber(state[2]) or 0
local is_full = filled >= tonumber(per_generation)
if is_full then generation, filled = (generation + 1) % generations, 0 end
if generation ~= tonumber(declared) then return generation end

if is_full then redis.call('UNLINK', unpack(KEYS, 2, buckets + 1)) end
redis.call('HSET', KEYS[1], 'format', format, 'generation', generation, 'filled', filled + count)
for _, move in ipairs(moves) do redis.call('HSET', KEYS[1], move[1], move[3]) end

-- Records of [bucket u16][length u32][places].
local at = 1
while at <= #places do
  local bucket, some
  bucket, some, at = struct.unpack('<I2I4c0', places, at)
  redis.call('APPEND', KEYS[bucket + 2], some)
end
return generation
