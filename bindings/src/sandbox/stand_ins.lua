-- Read-only stand-ins of other scopes' tables, at any depth.
--
-- A table has one stand-in for all scopes. Only the standard functions and libraries that are read
-- from it depend on the reader, who gets its own version of each, or nothing.

---What belongs to one confined scope.
---@class overlua.Reader
---@field replacements table<any, any> its version of standard values, and `false` for none
---@field bind fun(self: table, body: function): function
---@field strings table what it knows as the metatable of strings
---@field metatables? table<table, boolean> those that it has set, and so may read as they are

local tools = ...
---@type (fun(value: any): boolean), fun(): overlua.Reader?
local is_object, find_reader = tools.is_object, tools.find_reader
---The table behind each stand-in, and the tables that need none.
---@type table<table, table>, table<table, boolean>
local originals, shared = tools.originals, tools.shared
local standard = tools.standard
local is_jit, fail, raw_metatable = standard.is_jit, standard.fail, standard.raw_metatable
local keys, getinfo, hidden = standard.keys, standard.getinfo, standard.hidden

local getmetatable, next, rawget, rawlen = getmetatable, next, rawget, rawlen
local pairs, pcall, rawequal, tostring, type = pairs, pcall, rawequal, tostring, type
local raw_get, raw_set = standard.raw.rawget, standard.raw.rawset
local set_metatable = standard.raw.setmetatable
local file_type = io and io.type

local MOST_ANCESTORS = 100
local WEAK_KEYS = { __mode = "k" }
-- On LuaJIT a value that leads to its weak key keeps it alive.
local CACHE = is_jit and { __mode = "kv" } or WEAK_KEYS

local ARITHMETIC, BITWISE = "perform arithmetic on", "perform bitwise operation on"
---The operators, each with what Lua's error says that it attempts.
local OPERATORS = {
  __add = ARITHMETIC, __sub = ARITHMETIC, __mul = ARITHMETIC, __div = ARITHMETIC,
  __mod = ARITHMETIC, __pow = ARITHMETIC, __unm = ARITHMETIC, __idiv = ARITHMETIC,
  __band = BITWISE, __bor = BITWISE, __bxor = BITWISE, __shl = BITWISE, __shr = BITWISE,
  __bnot = BITWISE, __concat = "concatenate",
}
---The other fields that Lua reads from a metatable.
local EVENTS = {
  "__call", "__close", "__eq", "__gc", "__index", "__ipairs", "__le", "__len", "__lt",
  "__metatable", "__mode", "__name", "__newindex", "__pairs", "__tostring",
}
for event in next, OPERATORS do
  EVENTS[#EVENTS + 1] = event
end

local M = { originals = originals, operators = OPERATORS, find_reader = find_reader }

---@return table
function M.new_weak_keys() return set_metatable({}, WEAK_KEYS) end

---@return table
function M.new_cache() return set_metatable({}, CACHE) end

---@type table<table, table>
local stand_ins = M.new_cache()
---The standard values: true for one that some scope replaces, and false for the others.
---@type table<any, boolean>
local is_replaced = M.new_weak_keys()
M.is_replaced = is_replaced

---@type table<string, any>
local StandIn = { __metatable = false }

---@param value any
---@return any
local function original(value) return originals[value] or value end

---@param value any
---@param event string
---@return any
local function metamethod(value, event)
  local metatable = raw_metatable(value)
  return metatable and raw_get(metatable, event)
end
M.metamethod = metamethod

---@type table<function, table>
local variants = M.new_cache()

---LuaJIT calls `__eq` only if both sides have the same one. So a table without one gets that of
---stand-ins, and the stand-in of any other gets that table's.
---@param value table
---@return table metatable for its stand-in
local function match_equality(value)
  -- A class gets it at once, since it may be in a traversal when its first instance is read.
  if raw_get(value, "__index") and not raw_get(value, "__eq") then
    raw_set(value, "__eq", StandIn.__eq)
  end
  local metatable = raw_metatable(value)
  if not metatable then
    set_metatable(value, hidden)
  elseif not raw_get(metatable, "__eq") then
    raw_set(metatable, "__eq", StandIn.__eq)
  end
  local equal = metamethod(value, "__eq")
  if equal == StandIn.__eq then return StandIn end
  local variant = variants[equal]
  if not variant then
    variant = {}
    -- Some keys of `StandIn` are tables, so the deterministic mode cannot loop over it.
    for _, names in next, { EVENTS, keys } do
      for _, key in next, names do
        variant[key] = StandIn[key]
      end
    end
    variant.__eq, variants[equal] = equal, variant
  end
  return variant
end

---What a confined scope gets for a value of another scope.
---@param value any
---@param reader overlua.Reader? the calling code's by default
---@return any
local function stand_in(value, reader)
  local kind = type(value)
  if kind == "userdata" and file_type and file_type(value) then return nil end
  if kind ~= "table" and kind ~= "function" then return value end
  value = originals[value] or value
  if is_replaced[value] then
    reader = reader or find_reader()
    return reader and reader.replacements[value] or nil
  end
  if kind == "function" or shared[value] then return value end
  local known = stand_ins[value]
  if known then
    if is_jit then match_equality(value) end
    return known
  end
  if is_object(value) then return value end
  known = set_metatable({}, is_jit and match_equality(value) or StandIn)
  stand_ins[value], originals[known] = known, value
  return known
end
M.stand_in = stand_in

---@param self table
---@param first any
---@param ... any
---@return any ...
local function conceal(self, first, ...)
  if rawequal(first, originals[self]) then return self, ... end
  return first, ...
end

---The results of a method, with the stand-in in the place of its table.
---@param self any
---@param ... any
---@return any ...
local function results(self, ...)
  if (...) == nil then return ... end
  return conceal(self, ...)
end
M.results = results

---A value that is read from a stand-in.
---@param self table
---@param value any
---@return any
local function member(self, value)
  if type(value) ~= "function" or is_replaced[value] ~= nil then return stand_in(value) end
  local reader = find_reader()
  if reader then return reader.bind(self, value) end
  -- A C function finds its caller on the stack, where a tail call to a wrapper would erase it.
  return getinfo(value, "S").what == "C" and value or M.bind_for_host(self, value)
end

---The key under which a table, or one that it inherits from, has what `key` stands for. An
---`__index` function is anybody's code, so it never gets the table behind a stand-in.
---@param owner any
---@param key any
---@return any
local function key_in(owner, key)
  local real = originals[key]
  if not real then return key end
  for _ = 1, MOST_ANCESTORS do
    owner = original(owner)
    if type(owner) ~= "table" or raw_get(owner, key) ~= nil then break end
    if raw_get(owner, real) ~= nil then return real end
    owner = metamethod(owner, "__index")
  end
  return key
end

---@param self table
---@param key any
---@return any
function StandIn.__index(self, key)
  local real = originals[self]
  return member(self, real[key_in(real, key)])
end

---@param _ table
---@param key any
function StandIn.__newindex(_, key)
  local name = type(key) == "string" and "`" .. key .. "`" or "a field"
  fail("cannot set " .. name .. ": tables of the host and of other mods are read-only; change a"
    .. " `Copy`, or have the owner call `overlua.Share`")
end

---@param self table
---@return integer
function StandIn.__len(self) return #originals[self] end

---@param self table
---@param ... any
---@return any ...
function StandIn.__call(self, ...)
  local real = originals[self]
  if not metamethod(real, "__call") then fail("attempt to call a table value") end
  return results(self, real(...))
end

---@param self table
---@return string
function StandIn.__tostring(self) return tostring(originals[self]) end

---Whether the reader sees an entry.
---@param key any
---@param value any
---@return boolean
local function is_shown(key, value)
  return stand_in(key) ~= nil and (value == nil or stand_in(value) ~= nil)
end

---@param self table
---@return fun(): any, any
function StandIn.__pairs(self)
  local step, state, key = pairs(originals[self])
  return function()
    local value
    repeat
      key, value = step(state, key)
    until key == nil or is_shown(key, value)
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

---@param value any
---@param event string
---@return any
local function handler_of(value, event)
  local handler = metamethod(original(value), event)
  if not rawequal(handler, StandIn.__eq) then return handler end
end

---Finds an operator's metamethod as Lua does. It gets the real table of each side that has it.
---@param event string
---@param left any
---@param right any
---@return function? handler
---@return any left
---@return any right
local function operator(event, left, right)
  local lefts, rights = handler_of(left, event), handler_of(right, event)
  -- The metamethod of a string has passed the operation on already.
  local handler = type(left) ~= "string" and lefts or rights
  if rawequal(handler, lefts) then left = original(left) end
  if rawequal(handler, rights) then right = original(right) end
  return handler, left, right
end

for event, attempt in next, OPERATORS do
  StandIn[event] = function(left, right)
    local handler, first, second = operator(event, left, right)
    if not handler then return fail("attempt to " .. attempt .. " a table value") end
    return results(left, results(right, (handler(first, second))))
  end
end

---@param left any
---@param right any
---@return boolean
function StandIn.__eq(left, right)
  if rawequal(original(left), original(right)) then return true end
  -- On LuaJIT, neither side has another `__eq`.
  if is_jit then return false end
  local handler, first, second = operator("__eq", left, right)
  return handler ~= nil and handler(first, second)
end
hidden.__eq = StandIn.__eq

---@param left any
---@param right any
---@return boolean
function StandIn.__lt(left, right)
  local handler, first, second = operator("__lt", left, right)
  if handler then return handler(first, second) end
  if type(left) == type(right) then return fail("attempt to compare two table values") end
  return fail("attempt to compare " .. type(left) .. " with " .. type(right))
end

local probe = set_metatable({}, { __lt = rawequal })
local less_serves_for_at_most = pcall(function() return probe <= probe end)

---@param left any
---@param right any
---@return boolean
function StandIn.__le(left, right)
  local handler, first, second = operator("__le", left, right)
  if handler then return handler(first, second) end
  if less_serves_for_at_most then return not StandIn.__lt(right, left) end
  return fail("attempt to compare two table values")
end

---@param self table
---@param ... any
function StandIn.__close(self, ...)
  local handler = handler_of(self, "__close") or fail("this table has no `__close`")
  handler(originals[self], ...)
end

StandIn[keys.next] = function(self, key)
  local real = originals[self]
  local value
  if originals[key] and raw_get(real, key) == nil then key = originals[key] end
  repeat
    key, value = next(real, key)
    if key == nil then return nil end
  until not is_replaced[key] and is_shown(key, value)
  return stand_in(key), member(self, value)
end

StandIn[keys.rawget] = function(self, key)
  local real = originals[self]
  return member(self, rawget(real, key_in(real, key)))
end

StandIn[keys.rawlen] = function(self) return rawlen(originals[self]) end
StandIn[keys.rawset] = StandIn.__newindex
StandIn[keys.getmetatable] = function(self) return stand_in(getmetatable(originals[self])) end

---@type table<table, table>, table<table, boolean>
local likenesses, is_likeness = M.new_cache(), M.new_weak_keys()

---Whether a table still has the fields that its likeness has copied. A reload may change them.
---@param likeness table
---@param real table
---@return boolean
local function is_current(likeness, real)
  for index = 1, #EVENTS do
    local copy, field = raw_get(likeness, EVENTS[index]), raw_get(real, EVENTS[index])
    if (copy or field) and not rawequal(original(copy), original(field)) then return false end
  end
  return true
end

---What serves as a metatable in the place of a stand-in, since Lua reads metatables raw. It is a
---second stand-in of the same table, with copies of the fields that Lua looks for.
---@param self table a stand-in
---@return table
function M.metatable_like(self)
  if is_likeness[self] then return self end
  local likeness = likenesses[self]
  local real, serves_everyone = originals[self], true
  if likeness and is_current(likeness, real) then return likeness end
  likeness = {}
  for _, event in next, EVENTS do
    local field = raw_get(real, event)
    if is_replaced[field] then serves_everyone = false end
    likeness[event] = stand_in(field)
  end
  originals[likeness], is_likeness[likeness] = real, true
  if serves_everyone then likenesses[self] = likeness end
  return set_metatable(likeness, raw_metatable(self))
end

StandIn[keys.setmetatable] = function(value, metatable)
  if originals[value] then return fail("cannot change the metatable of a read-only table") end
  return set_metatable(value, M.metatable_like(metatable))
end

return M
