-- Reads a part of the stream, and delivers nothing. Returns {the entries as by appendEntries}.
local start, most = takeArgs(2)
return {appendEntries({}, call('XRANGE', streamKey, start, '+', 'COUNT', most))}
