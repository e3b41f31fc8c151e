-- Reads on in a journal whose first unfolded records have been claimed. It needs journal.lua.
-- Returns {{records}}.
local journalKey = takeKeys(1)
local offset, mostBytes = takeArgs(2)

return {recordsAfter(journalKey, offset, mostBytes)}
