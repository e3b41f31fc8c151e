-- Returns {{the names of the groups}}.
local groupsKey = takeKeys(1)
return {call('SMEMBERS', groupsKey)}
