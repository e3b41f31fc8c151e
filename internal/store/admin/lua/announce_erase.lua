-- Announces an erase.
local metaKey = takeKeys(1)
local token = takeArgs(1)

announceRemoval(metaKey, token)
return {}
