-- Deletes a group. It spares a later group of the same name, in case it runs late.
local name, id = takeArgs(2)

local presentID = call('HGET', stateKey, 'id')
if presentID and presentID ~= id then return {} end
call('DEL', stateKey, streamKey, recordKey)
call('SREM', groupsKey, name)
return {}
