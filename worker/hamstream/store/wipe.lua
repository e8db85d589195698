#!lua flags=allow-oom
-- Removes a model whole, unless its head has changed since the caller read it.
-- KEYS are the head and then all the model's other keys.
if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
for first = 1, #KEYS, 1000 do
  redis.call('UNLINK', unpack(KEYS, first, math.min(first + 999, #KEYS)))
end
return 1
