-- Returns {the group's state, the length of its stream, how many of the entries have been delivered}.
local backlog = call('XLEN', streamKey)
return {stateText(), backlog, backlog > 0 and call('XPENDING', streamKey, GROUP)[1] or 0}
