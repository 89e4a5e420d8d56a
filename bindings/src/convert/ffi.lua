-- What the callers of Rust through LuaJIT's FFI share. `ffi.rs` has the rules.
-- Nothing in this table, and no cdata that is made with it, may reach a script.

---@type fun(ctype: string, value: lightuserdata): any
local cast = ...

local next, rawset, setmetatable, type = next, rawset, setmetatable, type

local WEAK_KEYS = { __mode = "k" }
local INFINITY, NAN = 1 / 0, 0 / 0

local tools = { cast = cast }

---The ticket of each object's value. A table that has yet to become one has `false`.
---@type table<table, number|false>
tools.tickets = setmetatable({}, WEAK_KEYS)

---A finite number or a boolean as Rust takes it. Any other value is NaN.
---@param value any
---@return number
function tools.encode(value)
  if type(value) == "number" then
    if value - value == 0 then return value end
  elseif type(value) == "boolean" then
    return value and INFINITY or -INFINITY
  end
  return NAN
end

---For each function that uses the FFI, the one that it stands in for.
---@type table<function, function>
local general_of = setmetatable({}, WEAK_KEYS)
---@type table<table, true>
local holders = setmetatable({}, WEAK_KEYS)

---Notes that `quick` stands in for `general`, and gives `quick`.
---@param quick function
---@param general function
---@return function
function tools.replaces(quick, general)
  general_of[quick] = general
  return quick
end

---Notes a table whose values may be such functions.
---@param holder table
function tools.note_holder(holder) holders[holder] = true end

---Puts the general functions back.
function tools.stop()
  for holder in next, holders do
    for key, value in next, holder do
      if general_of[value] then rawset(holder, key, general_of[value]) end
    end
  end
  for object in next, tools.tickets do tools.tickets[object] = nil end
end

return tools
