-- Read-only stand-ins of other scopes' tables, at any depth.

local tools = ...
---@type fun(value: any): boolean
local is_object = tools.is_object

local error, next, pairs, rawequal, rawget = error, next, pairs, rawequal, rawget
local getmetatable, setmetatable, tostring, type = getmetatable, setmetatable, tostring, type
local file_type = io and io.type

local WEAK_KEYS = { __mode = "k" }

---What the scope gets for a value: its stand-in or a replacement, and `false` for nothing.
---@type table<any, any>
local stand_ins = setmetatable({}, WEAK_KEYS)
---The table behind each stand-in, of any scope.
---@type table<table, table>
local originals = tools.originals
---For each stand-in, the functions that have been read from it.
---@type table<table, table<function, function>>
local methods = setmetatable({}, WEAK_KEYS)

local StandIn = { __metatable = false }

---@param value any
---@return any
local function stand_in(value)
  local kind = type(value)
  if kind == "userdata" and file_type and file_type(value) then return nil end
  if kind ~= "table" and kind ~= "function" then return value end
  local known = stand_ins[value]
  if known ~= nil then return known or nil end
  if kind == "function" or originals[value] or is_object(value) then return value end
  known = setmetatable({}, StandIn)
  stand_ins[value], originals[known] = known, value
  return known
end

---@param value any
---@return any
local function original(value) return originals[value] or value end

---@param self table
---@param first any
---@param ... any
---@return any ...
local function conceal(self, first, ...)
  if rawequal(first, originals[self]) then return self, ... end
  return first, ...
end

---@param self table
---@param ... any
---@return any ...
local function results(self, ...)
  if (...) == nil then return ... end
  return conceal(self, ...)
end

---A value that is read from a stand-in. A method that is called on the stand-in gets the table
---itself, since its own code may change it.
---@param self table
---@param value any
---@return any
local function member(self, value)
  if type(value) ~= "function" or stand_ins[value] ~= nil then return stand_in(value) end
  local known = methods[self] or setmetatable({}, WEAK_KEYS)
  methods[self] = known
  ---@param _ table
  ---@param ... any
  local function call_on_table(_, ...) return results(self, value(originals[self], ...)) end
  known[value] = known[value]
    or function(...)
      if rawequal((...), self) then return call_on_table(...) end
      return results(self, value(...))
    end
  return known[value]
end

---@param self table
---@param key any
---@return any
function StandIn.__index(self, key) return member(self, originals[self][original(key)]) end

---@param _ table
---@param key any
function StandIn.__newindex(_, key)
  local name = type(key) == "string" and "`" .. key .. "`" or "a field"
  error("cannot set " .. name .. ": tables of the host and of other mods are read-only", 2)
end

---@param self table
---@return integer
function StandIn.__len(self) return #originals[self] end

---@param self table
---@param ... any
---@return any ...
function StandIn.__call(self, ...) return results(self, originals[self](...)) end

---@param self table
---@return string
function StandIn.__tostring(self) return tostring(originals[self]) end

---@param self table
---@return fun(): any, any
function StandIn.__pairs(self)
  local step, state, key = pairs(originals[self])
  return function()
    local value
    repeat
      key, value = step(state, key)
    until key == nil or stand_in(key) ~= nil and (value == nil or stand_in(value) ~= nil)
    return stand_in(key), member(self, value)
  end
end

---@param self table
---@param place integer
---@return integer? place
---@return any item
local function next_item(self, place)
  local item = self[place + 1]
  if item ~= nil then return place + 1, item end
end

---Only LuaJIT asks for this. The others follow `__index`.
---@param self table
function StandIn.__ipairs(self) return next_item, self, 0 end

local M = { stand_in = stand_in, stand_ins = stand_ins, originals = originals }

---@param self table a stand-in
---@param key any
---@return any key
---@return any value
function M.next(self, key)
  local found, value = next(originals[self], original(key))
  return stand_in(found), member(self, value)
end

---@param self table a stand-in
---@param key any
---@return any
function M.rawget(self, key) return member(self, rawget(originals[self], original(key))) end

---A metatable that works like the one behind a stand-in, and gives nothing of it away.
---@param self table a stand-in
---@return table
function M.metatable_like(self)
  local metatable = {}
  for key, value in next, originals[self] do
    if type(key) == "string" and key:sub(1, 2) == "__" then metatable[key] = stand_in(value) end
  end
  return metatable
end

---@param value any
---@return any
function M.getmetatable(value) return stand_in(getmetatable(original(value))) end

return M
