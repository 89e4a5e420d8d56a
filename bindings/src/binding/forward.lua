-- A call whose target depends on its object's layers, such as the hop from one layer to the next.
-- It stays in Lua, where it can yield and uses no C stack.

---Gives the target for an object. On LuaJIT the object's stamp comes with it, if the answer holds
---for every object whose metatable has the same stamp.
---@alias Resolve fun(self: any): function, integer?

---@param resolve Resolve
---@param known fun(self: any): function? What `resolve` gave for an object with the same layers.
---@return function
local function interpreted(resolve, known)
  return function(self, ...)
    return (known(self) or resolve(self))(self, ...)
  end
end

---For a function without a receiver.
---@param tops table<string, function> The topmost function of each name, as it is now.
---@param name string
---@return function
local function follower(tops, name)
  return function(...) return tops[name](...) end
end

---On LuaJIT, `debug.getmetatable`. No script may get hold of it.
---@type fun(value: any): table?
local real_metatable = ...
if not real_metatable then return interpreted, follower end

local rawget, setmetatable = rawget, setmetatable

local WEAK = { __mode = "v" }
local MOST_TARGETS = 512

---Remembers targets in Lua, since a call to a C function would end a compiled trace.
---@param resolve Resolve
---@return function
local function compiled(resolve)
  ---@type table<any, function>
  local targets = setmetatable({}, WEAK)
  local count = 0

  ---@param self any
  ---@return function
  local function find(self)
    local target, stamp = resolve(self)
    if stamp then
      if count == MOST_TARGETS then targets, count = setmetatable({}, WEAK), 0 end
      targets[stamp], count = target, count + 1
    end
    return target
  end

  return function(self, ...)
    local metatable = real_metatable(self)
    return (metatable and targets[rawget(metatable, "stamp")] or find(self))(self, ...)
  end
end

return compiled, follower
