-- What the callers of Rust through LuaJIT's FFI share. `ffi.rs` has the rules.
-- Nothing in this table, and no cdata that is made with it, may reach a script.
--
-- These callers are shaped for the compiler:
-- * It takes a function's upvalues for constants only if there are few closures of that function.
--   So each is made once, and finds what belongs to a class in the object's metatable.
-- * A function that may fall back on a C function takes `...`, so that no trace starts there. Loops
--   would otherwise end at that trace, even those that never fall back.
-- * A metamethod makes no tail call, at which a trace would abort.

---@type fun(ctype: string, value: lightuserdata): any, { [1]: any, [2]: number }
local cast, shared = ...

local next, rawset, setmetatable, type = next, rawset, setmetatable, type

local WEAK_KEYS, WEAK_VALUES = { __mode = "k" }, { __mode = "v" }
local INFINITY, NAN = 1 / 0, 0 / 0

local tools = { cast = cast }

-- A hook's error can leave a receiver behind.
setmetatable(shared, WEAK_VALUES)

---The userdata of views, and those of events and delegates, by number. Both tables are weak.
---@type table<integer, userdata>, table<integer, userdata>
tools.views, tools.events = {}, setmetatable({}, WEAK_VALUES)

---Shows the next callee the value that it is called on. A finalizer or a hook may make calls of its
---own before that one. Each of those ends in `leave`, so the interrupted callee declines.
---@param value any
function tools.enter(value)
  -- This frame takes more stack than all that follows until `leave`. So a stack overflow comes
  -- before the store, and cannot leave this value to an interrupted callee.
  -- luacheck: push ignore 211 511
  if false then
    local _, _, _, _, _, _, _, _, _, _, _, _, _, _, _, _, _, _
    local _, _, _, _, _, _, _, _, _, _, _, _, _, _, _, _, _, _
  end
  -- luacheck: pop
  shared[1] = value
end

---Follows `enter` and the call, and gives the callee's result unless it has declined.
---@param result number
---@return number?
function tools.leave(result)
  -- The test has to come first. The compiler drops a store that the next one follows with no test
  -- between them, since it cannot see that the callee reads it.
  if result ~= result then
    shared[1] = false
    return nil
  end
  shared[1] = false
  return result
end

---A number that changes whenever the numbers of dead views become free for others.
---@return number
function tools.view_epoch() return shared[2] end

---The view whose number a callee has given, unless a finalizer or a hook has freed that number.
---@param number integer
---@param epoch number What `view_epoch` gave before the call.
---@return userdata?
function tools.view(number, epoch)
  local view = tools.views[number]
  if shared[2] ~= epoch then return nil end
  return view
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

---@type table<table, true>
local caches = setmetatable({}, WEAK_KEYS)

---Notes a table that may cache functions which use the FFI, and that fills itself again.
---@param cache table
function tools.note_cache(cache) caches[cache] = true end

---Has views and those caches use the FFI from now on, or do without it.
---@param is_on boolean
function tools.switch(is_on)
  for cache in next, caches do
    for name in next, cache do rawset(cache, name, nil) end
  end
  tools.switch_views(is_on)
end

return tools
