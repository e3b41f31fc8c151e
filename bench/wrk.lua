-- Sends the NUL-terminated requests of a file in turn, from one thread, and
-- prints the totals as JSON on the last line.
local requests, thread = {}, nil
begun = 0 -- global, so that done can read it from the thread

function setup(only)
  thread = only
end

function init(args)
  local file = assert(io.open(args[1], "rb"))
  for text in file:read("*a"):gmatch("%Z+") do
    requests[#requests + 1] = text
  end
  file:close()
end

function request()
  begun = begun + 1
  return requests[(begun - 1) % #requests + 1]
end

function done(summary)
  local e = summary.errors
  io.write(string.format('{"begun":%d,"answered":%d,"failed":%d,"microseconds":%d}\n',
    thread:get("begun"), summary.requests, e.connect + e.read + e.write + e.status, summary.duration))
end
