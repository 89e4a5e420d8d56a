-- Lets the standard functions that ignore metamethods see through Overlua's own values: views,
-- stand-ins and a mod's globals. The metatable of such a value has a function under a private key,
-- which is called in place of the standard one. Those metatables are out of every script's reach.

---@type table, table, table
local globals, natives, views = ...
local is_jit, raw_metatable = natives.is_jit, natives.getmetatable

local getmetatable, next, rawequal, rawget, type = getmetatable, next, rawequal, rawget, type

local M = {
  is_jit = is_jit,
  fail = natives.fail,
  getinfo = natives.getinfo,
  move_to_end = natives.move_to_end,
  raw_metatable = raw_metatable,
  ---The functions as they were, and as they are now.
  raw = {},
  diverted = {},
  ---For each function, its key in metatables.
  keys = {},
  ---On LuaJIT, the metatable that a table without one gets so that it can equal its stand-in.
  hidden = {},
}

---@param value any
---@param key table
---@return function?
local function diversion(value, key)
  local metatable = raw_metatable(value)
  return metatable and rawget(metatable, key)
end

---LuaJIT compiles no call to a C function, so there the choice is made in Lua.
---@param general function
---@param key table
---@param count integer how many arguments are looked at
---@return function
local function divert(general, key, count)
  if not is_jit then return natives.divert(general, key, count) end
  return function(...)
    local first, second = ...
    if type(first) == "userdata" or getmetatable(first) == false then
      return (diversion(first, key) or general)(...)
    end
    if count == 2 and getmetatable(second) == false then
      return (diversion(second, key) or general)(...)
    end
    return general(...)
  end
end

for _, name in next, { "getmetatable", "next", "rawget", "rawlen", "rawset", "setmetatable" } do
  local original, key = rawget(globals, name), {}
  M.raw[name], M.keys[name] = original, key
  if original then
    local general = original
    if is_jit and name == "getmetatable" then
      general = function(...)
        if rawequal(original((...)), M.hidden) then return nil end
        return original(...)
      end
    end
    M.diverted[name] = divert(general, key, name == "setmetatable" and 2 or 1)
    globals[name] = M.diverted[name]
  end
end

views[M.keys.next] = views.__next
globals.error = natives.error

---Makes a function that does `original(prepare(...))`, and whose errors are those of `original`:
---they point at the caller's line. For an error in `prepare`, the caller is at level 3.
---@param original function
---@param prepare function
---@return function
function M.front(original, prepare)
  return natives.front(original, prepare) or function(...) return original(prepare(...)) end
end

return M
