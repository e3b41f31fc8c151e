-- Reports whether the dictionary still holds each "block:tag" in proofs. A
-- tag is written with the names of one allocation, so finding it shows that
-- every ordinal up to there still means the same user.
local function proven(names, proofs)
  for block, tag in string.gmatch(proofs, '(%d+):(%x+)') do
    local lines = call('HGET', names, block)
    if not lines or not string.find(lines, '\t' .. tag, 1, true) then
      return false
    end
  end
  return true
end

