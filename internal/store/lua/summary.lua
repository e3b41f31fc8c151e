-- Helpers for the scripts that use month summaries. summary.go explains summaries, and sends their inputs.

-- Returns a summary's field in the lane's list.
local function summaryName(key)
  return string.match(key, '}:summary:(.*)')
end

-- Takes a summary's inputs. dayKeys is the packed key and the sheet of each of its days.
local function takeSummary()
  local days = tonumber((takeArgs(1)))
  local key = takeKeys(1)
  local dayKeys = takeKeyList(2 * days)
  return {key = key, name = summaryName(key), dayKeys = dayKeys, plainKeys = takeKeyList(days)}
end

-- Joins the headers of the keys that exist. A key of another type counts as a header that no value has.
local function joinHeaders(keys)
  local headers = {}
  for i = 1, #keys do
    local header = try('GETRANGE', keys[i], '0', HEADER_END)
    headers[i] = header.err or header
  end
  return table.concat(headers)
end

-- Returns what the list has for a summary that stands for its days as they are. It covers the summary's own header,
-- which is missing where the summary would save too little.
local function hashOfSummary(summary, dayHeaders)
  return redis.sha1hex(dayHeaders .. ' ' .. joinHeaders({summary.key}))
end

local function matchesItsDays(listKey, summary)
  local listed = try('HGET', listKey, summary.name)
  return listed and listed == hashOfSummary(summary, joinHeaders(summary.dayKeys))
end

local function hasPlainKeys(summary)
  for _, key in ipairs(summary.plainKeys) do
    if try('STRLEN', key) ~= 0 then return true end
  end
  return false
end

local function deleteSummary(listKey, key)
  redis.call('DEL', key)
  try('HDEL', listKey, summaryName(key))
end

-- Returns the names in a lane's list that match a Lua pattern.
local function listSummaries(listKey, pattern)
  local fields, names = call('HGETALL', listKey), {}
  for at = 1, #fields, 2 do
    if string.find(fields[at], pattern) then names[#names + 1] = fields[at] end
  end
  return names
end
