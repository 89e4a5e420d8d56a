-- Lets a mod's globals inherit the host's, and still work like any `_G`: the inherited names count
-- as fields of the table, and the mod may give it a metatable, which is asked after them.

local tools = ...
---@type table, table[], fun(name: any): any
local env, sources, inherited = tools.env, tools.sources, tools.inherited
local standard, stand_ins = tools.standard, tools.stand_ins
local keys, raw, fail = standard.keys, standard.raw, standard.fail

local error, next, rawequal, type = error, standard.diverted.next, rawequal, type
local raw_get, raw_next, raw_set = raw.rawget, raw.next, raw.rawset

local SPARE_NAMES = 64

---The metatable that the mod has set.
---@type table?
local guard

local Globals = { __metatable = false }

---@param name any
---@return any
local function field(name)
  local value = raw_get(env, name)
  if value == nil then return inherited(name) end
  return value
end

---@param event string
---@return any
local function handler_of(event)
  if guard then return standard.diverted.rawget(guard, event) end
end

---@param name any
---@return any
function Globals.__index(_, name)
  local value = inherited(name)
  if value ~= nil then return value end
  local handler = handler_of("__index")
  if type(handler) == "function" then return handler(env, name) end
  if handler ~= nil then return handler[name] end
  if tools.last_resort then return tools.last_resort[name] end
end

---@param name any
---@param value any
function Globals.__newindex(_, name, value)
  local handler = handler_of("__newindex")
  if handler == nil or inherited(name) ~= nil then
    raw_set(env, name, value)
  elseif type(handler) == "function" then
    return handler(env, name, value)
  else
    handler[name] = value
  end
end

---The names in the order of traversals, and the place of each. A name keeps its place, so one
---traversal may run inside another.
local order, places = {}, {}

local function list_names()
  local count = 0
  for place = 0, #sources do
    for name in place == 0 and raw_next or next, sources[place] or env do
      count = count + 1
      if not places[name] then order[#order + 1], places[name] = name, #order + 1 end
    end
  end
  if #order > 2 * count + SPARE_NAMES then
    order, places = {}, {}
    list_names()
  end
end

---@param name any
---@return any name
---@return any value
local function next_global(_, name)
  if name == nil or not places[name] then list_names() end
  if standard.is_deterministic then
    -- The places say in which order the names were first seen, which a loaded game does not know.
    repeat
      name = raw_next(places, name)
      if name == nil then return nil end
    until field(name) ~= nil
    return name, field(name)
  end
  local last = name == nil and 0 or places[name] or fail("invalid key to 'next'")
  for place = last + 1, #order do
    local value = field(order[place])
    if value ~= nil then return order[place], value end
  end
  return nil
end

function Globals.__pairs()
  local handler = handler_of("__pairs")
  if handler then return handler(env) end
  return next_global, env, nil
end

Globals[keys.next] = next_global
Globals[keys.rawget] = function(_, name) return field(name) end

Globals[keys.getmetatable] = function()
  local decoy = handler_of("__metatable")
  if decoy == nil then return guard end
  return decoy
end

Globals[keys.setmetatable] = function(value, metatable)
  if stand_ins.originals[metatable] then metatable = stand_ins.metatable_like(metatable) end
  if not rawequal(value, env) then return raw.setmetatable(value, metatable) end
  if metatable ~= nil and type(metatable) ~= "table" then
    error("bad argument #2 to 'setmetatable' (nil or table expected)", 0)
  end
  if handler_of("__metatable") ~= nil then error("cannot change a protected metatable", 0) end
  guard = metatable
  return env
end

raw.setmetatable(env, Globals)
