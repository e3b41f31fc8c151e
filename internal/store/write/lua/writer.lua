-- The opening of every script that writes for a process. It needs session.lua and versions.lua.
-- Writer.newCall sends its inputs.
local function openWriter()
  local session = openSession()
  local namesKey = takeKeys(1)
  local dictionaryVersions, token = takeArgs(2)

  local writer = {stateKey = session.stateKey, expiry = session.expiry, namesKey = namesKey, token = token}

  -- Returns the new receipt and the lane's epoch, or nil if the process must sync first. The session guards
  -- the erase version, so this is where a mark is refused that an erase may have made void.
  function writer.begin()
    if not session.isCurrent or not hasVersions(namesKey, dictionaryVersions) then return nil end
    -- This INCR must be the script's first write, so that a full or read-only Redis refuses the script whole.
    local receipt = session.count()
    local epoch = session.guarded.epoch or call('HGET', session.stateKey, 'epoch')
    if not epoch then
      epoch = unique(token)
      call('HSET', session.stateKey, 'epoch', epoch)
    end
    return receipt, epoch
  end

  return writer
end
