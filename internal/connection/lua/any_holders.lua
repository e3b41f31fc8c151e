-- Returns the number of holders. Every process runs this, so it uses no command that connections alone need.
local leasesKey = takeKeys(1)
return {call('ZCARD', leasesKey)}
