-- Appends stream entries to a list, as {entry's ID, user, minute, ...}.
local function appendEntries(list, entries)
  local length = #list
  for _, entry in ipairs(entries) do
    local fields = entry[2]
    list[length + 1], list[length + 2], list[length + 3] = entry[1], fields[2], fields[4]
    length = length + 3
  end
  return list
end
