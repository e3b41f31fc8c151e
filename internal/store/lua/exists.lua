-- Finds out which of some pages' keys exist.
-- Returns {the places of those that do, from 0}.
local found = {}
for i = 1, #KEYS do
  if try('STRLEN', KEYS[i]) ~= 0 then found[#found + 1] = i - 1 end
end
return {found}
