-- Defines `snapshot`, which spells out a table, its metatable and all that it holds.

local function describe(value, depth)
  if type(value) ~= "table" or depth == 0 then return tostring(value) end
  local lines = {}
  for key, item in next, value do
    lines[#lines + 1] = tostring(key) .. " = " .. describe(item, depth - 1)
  end
  table.sort(lines)
  return tostring(getmetatable(value)) .. " { " .. table.concat(lines, ", ") .. " }"
end

rawset(_G, "snapshot", function(value) return describe(value, 3) end)
