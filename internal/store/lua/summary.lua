-- Helpers for the scripts that use month summaries. summary.go explains summaries, and sends their inputs.

-- Returns a summary's field in the lane's list.
local function summaryName(key)
  return string.match(key, '}:summary:(.*)')
end

-- Takes a summary's inputs. Each list has one key for each of its days.
local function takeSummary()
  local days = tonumber((takeArgs(1)))
  local key = takeKeys(1)
  local packedKeys = takeKeyList(days)
  local sheetKeys = takeKeyList(days)
  return {key = key, name = summaryName(key), packedKeys = packedKeys, sheetKeys = sheetKeys, plainKeys = takeKeyList(days)}
end

-- One command can spare a look at each key. Where the Redis user may not run it, any key may exist.
local function anyMayExist(keys)
  return try('EXISTS', unpack(keys)) ~= 0
end

-- A missing key has an empty header, and a key of another type has one that no value has.
local function headerOf(key)
  local header = try('GETRANGE', key, '0', HEADER_END)
  return type(header) == 'table' and header.err or header
end

-- Joins the headers of each day's packed key and sheet.
local function headersOfDays(summary)
  local headers, hasSheets = {}, anyMayExist(summary.sheetKeys)
  for day, key in ipairs(summary.packedKeys) do
    headers[day] = hasSheets and headerOf(key) .. headerOf(summary.sheetKeys[day]) or headerOf(key)
  end
  return table.concat(headers)
end

-- Returns what the list has for a summary that stands for its days as they are. It covers the summary's own header,
-- which is missing where the summary would save too little.
local function hashOfSummary(summary, dayHeaders)
  return redis.sha1hex(dayHeaders .. ' ' .. headerOf(summary.key))
end

local function matchesItsDays(listKey, summary)
  local listed = try('HGET', listKey, summary.name)
  return listed and listed == hashOfSummary(summary, headersOfDays(summary))
end

local function hasPlainKeys(summary)
  if not anyMayExist(summary.plainKeys) then return false end
  for _, key in ipairs(summary.plainKeys) do
    if try('STRLEN', key) ~= 0 then return true end
  end
  return false
end

local function deleteSummary(listKey, key)
  redis.call('DEL', key)
  try('HDEL', listKey, summaryName(key))
end

-- Deletes the summaries whose keys are the rest of the script's.
local function deleteRemainingSummaries(listKey)
  for _, key in ipairs(takeKeyList(keysLeft())) do
    deleteSummary(listKey, key)
  end
end

-- Returns the names in a lane's list that match a Lua pattern.
local function listSummaries(listKey, pattern)
  local fields, names = call('HGETALL', listKey), {}
  for at = 1, #fields, 2 do
    if string.find(fields[at], pattern) then names[#names + 1] = fields[at] end
  end
  return names
end
