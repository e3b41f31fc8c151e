-- An erase deletes the summaries that hold its users, unless a process of 9ae9297 begins or ends it. To tell the two apart,
-- the lane's list of summaries has the latest unbroken run of erases that do, as 'BEFORE AFTER UNFINISHED': the erase
-- versions at its two ends, and how many users are still being erased. Any other process leaves one of the last two wrong.
local function openOwnErases(listKey, stateKey, erasingKey, erasingFromKey)
  local function current()
    local unfinished = call('SCARD', erasingKey) + call('SCARD', erasingFromKey)
    return call('HGET', stateKey, 'erased') or '', digits(unfinished)
  end

  local listed = try('HMGET', listKey, 'checked_for', 'checked_erases')
  local before, after, unfinished = string.match(listed[2] or '', '^(%d*) (%d*) (%d+)$')
  local version, unfinishedNow = current()
  local isUnbroken = after == version and unfinished == unfinishedNow

  -- otherVersion is the latest erase version that may have left a user in a summary.
  local run = {isUnbroken = isUnbroken, otherVersion = isUnbroken and before or version}

  -- Adds to the run what this script has done since it was opened. A lane that was never checked needs no run.
  function run.extend()
    if listed[1] then call('HSET', listKey, 'checked_erases', table.concat({run.otherVersion, current()}, ' ')) end
  end

  return run
end
