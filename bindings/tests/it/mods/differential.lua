-- The start of each generated program. `case` runs a function and notes all that it gives.

local lines = {}

local function describe(value, depth)
  local kind = type(value)
  if kind == "string" then return "'" .. value:gsub("0x%x+", "address") .. "'" end
  if kind == "number" then return value ~= value and "nan" or tostring(value) end
  if kind ~= "table" then return kind == "boolean" and tostring(value) or kind end
  if depth == 0 then return kind end
  local parts = {}
  for key, item in next, value do
    if type(key) ~= "string" or key:sub(1, 2) ~= "__" then
      parts[#parts + 1] = describe(key, 0) .. "=" .. describe(item, depth - 1)
    end
  end
  table.sort(parts)
  return "{" .. table.concat(parts, ",") .. "}"
end

local function note(ok, ...)
  local parts = { tostring(ok) }
  for index = 1, select("#", ...) do
    parts[index + 1] = describe((select(index, ...)), 2)
  end
  lines[#lines + 1] = table.concat(parts, " "):gsub("[^ -~]", "?")
end

local function case(body) note(pcall(body)) end

return case, lines
