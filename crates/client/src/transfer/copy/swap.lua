-- Replaces a filter with its copy, and keeps its TTL. Returns 0 if the filter has gained an item.
--
-- KEYS[1]: the filter. KEYS[2]: the copy.
-- ARGV[1]: the filter's CARD command. ARGV[2]: its reply before the copy was made.
local key, copy_key = KEYS[1], KEYS[2]
local ttl_ms = redis.call("PTTL", key)
if ttl_ms == -2 or redis.call(ARGV[1], key) ~= tonumber(ARGV[2]) then
  return 0
end
if ttl_ms >= 0 then
  -- A TTL of 0 would delete the copy before the rename.
  redis.call("PEXPIRE", copy_key, string.format("%d", math.max(ttl_ms, 1)))
else
  redis.call("PERSIST", copy_key)
end
redis.call("RENAME", copy_key, key)
return 1
