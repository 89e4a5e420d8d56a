-- Operators that a confined scope gives its own strings. All strings have one metatable, so that
-- gets a function which asks the calling scope, once the first scope has set the operator.

---@type table, table
local standard, stand_ins = ...
local fail, getinfo = standard.fail, standard.getinfo
local find_reader, metamethod = stand_ins.find_reader, stand_ins.metamethod

local tonumber, type = tonumber, type
local raw_get, raw_set = standard.raw.rawget, standard.raw.rawset

local FIXED = {
  __close = true, __le = true, __lt = true, __newindex = true, __pairs = true, __tostring = true,
}

---@type table<string, boolean>
local is_redirected = {}

---@param event string
---@param attempt string
local function redirect(event, attempt)
  local metatable = standard.raw_metatable("")
  local previous = raw_get(metatable, event)
  local is_luas = type(previous) == "function" and getinfo(previous, "S").what == "C"
  is_redirected[event] = true
  raw_set(metatable, event, function(...)
    local reader = find_reader()
    local own = reader and raw_get(reader.strings, event)
    if own then return own(...) end
    local left, right = ...
    local is_served = previous and (not is_luas or tonumber(left) and tonumber(right))
    if is_served then return previous(...) end
    local others = event ~= "__call" and type(right) ~= "string" and metamethod(right, event)
    if others then return others(...) end
    local culprit = "string"
    if event == "__concat" then culprit = type(left) == "string" and type(right) or type(left) end
    return fail("attempt to " .. attempt .. " a " .. culprit .. " value")
  end)
end

local Watched = { __metatable = false }

---@param metatable table
---@param event any
---@param value any
function Watched.__newindex(metatable, event, value)
  if FIXED[event] then fail("sandboxed code cannot give strings a `" .. event .. "`") end
  local attempt = event == "__call" and "call" or stand_ins.operators[event]
  if attempt and not is_redirected[event] then redirect(event, attempt) end
  raw_set(metatable, event, value)
end

Watched[standard.keys.rawset] = function(metatable, event, value)
  Watched.__newindex(metatable, event, value)
  return metatable
end

---Makes what a scope knows as the metatable of strings.
---@param methods table
---@return table
return function(methods) return standard.raw.setmetatable({ __index = methods }, Watched) end
