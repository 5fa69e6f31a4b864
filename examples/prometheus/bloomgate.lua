-- Bloomgate's metrics for Prometheus: redis_exporter -script bloomgate.lua
-- Each becomes redis_script_values{key="NAME"}.

-- The keys to report per-key metrics for, such as { "ids", "spam" }. For a sharded filter, list its shard keys.
local WATCHED = {}
local STATS_COMMAND_BY_TYPE = { bloomgate = "GBF.STATS", ["cuckoo-bg"] = "GCF.STATS", ["cntbloom-"] = "CBF.STATS" }

-- In coexistence mode the module has a different name. The metric names are the same in both modes.
local module = "bloomgate"
local info = redis.call("INFO", module)
if info == "" then
  module = "bf"
  info = redis.call("INFO", module)
  STATS_COMMAND_BY_TYPE["MBbloom--"], STATS_COMMAND_BY_TYPE.MBbloomCF = "BF.STATS", "CF.STATS"
  STATS_COMMAND_BY_TYPE.bloomfltr = "BF.STATS"
end

local metrics = {}
local function report_metric(name, number)
  table.insert(metrics, name)
  table.insert(metrics, tostring(number))
end

for name, number in string.gmatch(info, module .. "_([%w_]+):(%d+)") do
  report_metric("bf_" .. name, number)
end

local function report_filter(key, command)
  local reply = redis.call(command, key)
  local stats = {}
  for index = 1, #reply, 2 do
    stats[reply[index].ok] = reply[index + 1]
  end
  report_metric("bf_key_layers:" .. key, stats.layers)
  -- A sliding-window filter resizes automatically, and a ribbon filter is always at capacity.
  if stats.window == 0 and stats.layout ~= "COMPACT" then
    report_metric("bf_key_used:" .. key, stats.distinct / stats.capacity)
  end
  report_metric("bf_key_error_ratio:" .. key, tonumber(stats.current_error) / tonumber(stats.error))
end

-- In a cluster a script cannot read another node's keys, and gets an error reply.
for _, key in ipairs(WATCHED) do
  local type_name = redis.pcall("TYPE", key).ok
  if type_name then
    local command = STATS_COMMAND_BY_TYPE[type_name]
    report_metric("bf_key_found:" .. key, command and 1 or 0)
    if command then
      report_filter(key, command)
    end
  end
end

return metrics
