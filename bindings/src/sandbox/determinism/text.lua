-- `tostring` and `string.format` without addresses.
--
-- A value gets no number in the place of its address either: a count of the values that have been
-- shown would start again when a game is loaded.

local tools = ...
---@type table, fun(message: string), fun(value: any): table?
local globals, fail, raw_metatable = tools.globals, tools.fail, tools.getmetatable

local raw_tostring, rawget, select, type = tostring, rawget, select, type

local HAS_ADDRESS = { ["function"] = true, table = true, thread = true, userdata = true }

---What stands for a value that Lua would show by its address, or nil for any other.
---@param value any
---@return string?
local function name_of(value)
  local kind = type(value)
  if not HAS_ADDRESS[kind] then return nil end
  local metatable = raw_metatable(value)
  if not metatable then return kind end
  if rawget(metatable, "__tostring") ~= nil then return nil end
  local name = rawget(metatable, "__name")
  return type(name) == "string" and name or kind
end

---Makes a function that does `original(prepare(...))`, and whose errors point at its caller.
---@param original function
---@param prepare function
---@return function
local function front(original, prepare)
  return tools.front(original, prepare) or function(...) return original(prepare(...)) end
end

globals.tostring = front(raw_tostring, function(...)
  local name = name_of((...))
  if name then return name end
  return ...
end)

local strings = globals.string
if not strings then return end
local find, gmatch = strings.find, strings.gmatch
local unpack = globals.unpack or globals.table and globals.table.unpack

strings.format = front(strings.format, function(...)
  local format, count = ..., select("#", ...)
  if type(format) ~= "string" or not find(format, "[ps]") then return ... end
  local arguments, place = { ... }, 1
  for conversion in gmatch(format, "%%[^%a%%]*([%a%%]?)") do
    if conversion == "p" then
      fail("`%p` shows an address, which the deterministic mode hides; give the value an id")
    end
    if conversion ~= "%" then place = place + 1 end
    if conversion == "s" then arguments[place] = name_of(arguments[place]) or arguments[place] end
  end
  return unpack(arguments, 1, count)
end)
