-- Returns whether there is a holder. Every process runs this, so it uses only commands that marking needs too.
local leasesKey = takeKeys(1)
return {#call('ZRANGEBYSCORE', leasesKey, '-inf', '+inf', 'LIMIT', '0', '1')}
