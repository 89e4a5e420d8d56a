-- What the callers of Rust through LuaJIT's FFI share. `ffi.rs` has the rules.
-- Nothing in this table, and no cdata that is made with it, may reach a script.
--
-- These callers are shaped for the compiler:
-- * It takes a function's upvalues for constants only if there are few closures of that function.
--   So each is made once, and finds what belongs to a class in the object's metatable.
-- * A function that may fall back on a C function takes `...`, so that no trace starts there. Loops
--   would otherwise end at that trace, even those that never fall back.
-- * A metamethod makes no tail call, at which a trace would abort.

---@type fun(ctype: string, value: lightuserdata): any, { [1]: any }
local cast, receiver = ...

local next, rawset, setmetatable, type = next, rawset, setmetatable, type

local WEAK_KEYS = { __mode = "k" }
local INFINITY, NAN = 1 / 0, 0 / 0

local tools = { cast = cast }

---The userdata of views, and those of events and delegates, by number. Both tables are weak.
---@type table<integer, userdata>, table<integer, userdata>
tools.views, tools.events = {}, setmetatable({}, { __mode = "v" })

---Shows the next callee the value that it is called on.
---@param value any
---@return any outer What `leave` is to put back, since a finalizer can interrupt another call.
function tools.enter(value)
  local outer = receiver[1]
  receiver[1] = value
  return outer
end

---Follows `enter` and the call, and gives the callee's result unless it has declined.
---@param outer any
---@param result number
---@return number?
function tools.leave(outer, result)
  -- The test has to come first. The compiler drops a store that the next one follows with no test
  -- between them, since it cannot see that the callee reads it.
  if result ~= result then
    receiver[1] = outer
    return nil
  end
  receiver[1] = outer
  return result
end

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

---A finite number or a boolean as Rust gives it, or nil if it has declined.
---@param number number?
---@return number|boolean|nil
function tools.decode(number)
  if not number or number ~= number then return nil end
  if number - number == 0 then return number end
  return number > 0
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
end

return tools
