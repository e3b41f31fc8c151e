-- Reports whether the dictionary still holds each "block:tag" in versions. A
-- tag is written with the names of one allocation, so finding it shows that
-- every ordinal up to there still means the same user.
local function hasVersions(namesKey, versions)
  for block, tag in string.gmatch(versions, '(%d+):(%x+)') do
    local lines = call('HGET', namesKey, block)
    if not lines or not string.find(lines, '\t' .. tag, 1, true) then
      return false
    end
  end
  return true
end
