-- The opening of every script that runs in a session. session.go explains sessions, and sends these inputs.
-- It needs expiry.lua.
--
-- It only reads. The script refuses with STALE unless session.isCurrent, and calls session.count() once.
local function openSession()
  local stateKey, receiptKey, expiryKey = takeKeys(3)
  local knownReceipt, receiptTTL, guardCount = takeArgs(3)
  local guardedFields = takeArgList(guardCount)
  local guardedValues = takeArgList(guardCount)

  local session = {stateKey = stateKey, receiptKey = receiptKey, expiry = openExpiry(stateKey, expiryKey)}

  -- How many scripts Redis has counted that the caller has not. It is negative if Redis has lost some.
  session.ahead = tonumber(call('GET', receiptKey) or 0) - tonumber(knownReceipt)
  session.isCurrent = session.ahead >= 0

  -- The guarded fields of the state, by name.
  session.guarded = {}
  if guardedFields[1] then
    local found = call('HMGET', stateKey, unpack(guardedFields))
    for i = 1, #guardedFields do
      if (found[i] or '') ~= guardedValues[i] then session.isCurrent = false end
      session.guarded[guardedFields[i]] = found[i]
    end
  end

  -- Counts this script and returns the new receipt, which goes first in the reply.
  function session.count()
    local receipt = call('INCR', receiptKey)
    session.expiry.renew(receiptKey, receiptTTL)
    return receipt
  end

  return session
end
