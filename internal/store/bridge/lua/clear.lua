-- Clears bits of a hand-written minute key, without creating or growing it.
local key = takeKeys(1)
local offsets = takeArgList(argsLeft())

for _, offset in ipairs(offsets) do
  if call('GETBIT', key, offset) == 1 then call('SETBIT', key, offset, '0') end
end
return {}
