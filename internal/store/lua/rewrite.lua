-- Helpers for the scripts that replace packed pages or sheets by compare-and-set.

-- Reports whether a packed page or a sheet is as it was read. Its header holds a hash of the rest.
-- run is call, or else try, in which case the second result is the error of a key that cannot be read.
local function hasHeader(run, key, header)
  local found = run('GETRANGE', key, '0', HEADER_END)
  return found == header, failed(found)
end

-- Goes through the replacements that Store.Rewrite has appended to a call, and returns the numbers of those
-- that met a conflict. For each one, replace takes the script's own arguments for that page, checks the header,
-- and reports whether it has made the replacement. It is given:
--   key       the packed key or the sheet
--   plainKey  the plain key, or nil for a sheet
--   header    the header as it was read
--   value     the new value, or '' to leave the key as it is
local function rewritePages(replace)
  local conflicts, number = {}, 0
  while argsLeft() > 0 do
    local key = takeKeys(1)
    local header, value, isSheet = takeArgs(3)
    local page = {key = key, header = header, value = value}
    if isSheet == '0' then page.plainKey = takeKeys(1) end
    if not replace(page) then conflicts[#conflicts + 1] = number end
    number = number + 1
  end
  return conflicts
end
