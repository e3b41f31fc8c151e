-- Reads a part of the record, from a number on. Returns {{batch, ...}, 1 if more may follow}.
local first = takeArgs(1)
local mostBatches = tonumber(takeArgs(1))

local batches = call('ZRANGEBYSCORE', recordKey, first, '+inf', 'LIMIT', 0, mostBatches)
return {batches, #batches == mostBatches and 1 or 0}
