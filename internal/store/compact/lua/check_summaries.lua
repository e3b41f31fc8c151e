-- The steps of checking a lane's summaries. They run in a session, so that a failover cannot keep the last step, which
-- says that all is checked, and bring back a summary that an earlier one has deleted. It needs summary.lua.
-- Returns {receipt, the step's results...}.
local session = openSession()
local listKey = takeKeys(1)
local stepName = takeArgs(1)

local steps = {}

-- Returns {the names of all summaries}.
function steps.listSummaries()
  return {listSummaries(listKey, '^%d')}
end

function steps.deleteSummaries()
  deleteRemainingSummaries(listKey)
  return {}
end

-- Deletes those that do not match their days, and gives the others their TTLs, which the retention may have changed.
-- Returns {{for each, 0 if it is current, 1 if it can be made, 2 if a day has yet to be packed}}.
function steps.checkSummaries()
  local states = {}
  while argsLeft() > 0 do
    local summary = takeSummary()
    local ttl = takeArgs(1)
    local matches = matchesItsDays(listKey, summary)
    if matches then
      redis.call('EXPIRE', summary.key, ttl)
    else
      deleteSummary(listKey, summary.key)
    end
    states[#states + 1] = hasPlainKeys(summary) and 2 or matches and 0 or 1
  end
  return {states}
end

function steps.noteChecked()
  local checkedFor, offset, tag, checkedAt = takeArgs(4)
  call('HSET', listKey, 'checked_for', checkedFor, 'checked_to', offset, 'checked_tag', tag, 'checked_at', checkedAt)
  return {}
end

function steps.noteTime()
  call('HSET', listKey, 'checked_at', (takeArgs(1)))
  return {}
end

if not session.isCurrent then return redis.error_reply(STALE) end
local receipt = session.count()
return {receipt, unpack(steps[stepName]())}
