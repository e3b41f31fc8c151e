-- Finds out which of some pages' keys exist.
-- Returns {the numbers of those that do, from 0}.
local keys = takeKeyList(keysLeft())

local found = {}
for i, key in ipairs(keys) do
  if try('STRLEN', key) ~= 0 then found[#found + 1] = i - 1 end
end
return {found}
