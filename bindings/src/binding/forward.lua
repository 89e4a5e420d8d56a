-- A call whose target depends on its object's layers, such as the hop from one layer to the next.
-- It stays in Lua, where it can yield and uses no C stack.

---Gives the target for an object. On LuaJIT the object's stamp comes with it, if the answer holds
---for every object whose metatable has the same stamp.
---@alias Resolve fun(self: any): function, integer?

---@param resolve Resolve
---@param known fun(self: any): function? What `resolve` gave for an object with the same layers.
---@param count integer? How many arguments every call has, if that is known.
---@return function
local function forwarder(resolve, known, count)
  if count == 1 then
    return function(self) return (known(self) or resolve(self))(self) end
  elseif count == 2 then
    return function(self, a) return (known(self) or resolve(self))(self, a) end
  elseif count == 3 then
    return function(self, a, b) return (known(self) or resolve(self))(self, a, b) end
  elseif count == 4 then
    return function(self, a, b, c) return (known(self) or resolve(self))(self, a, b, c) end
  elseif count == 5 then
    return function(self, a, b, c, d) return (known(self) or resolve(self))(self, a, b, c, d) end
  end
  return function(self, ...) return (known(self) or resolve(self))(self, ...) end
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
if not real_metatable then return forwarder, follower end

local rawequal, rawget, setmetatable = rawequal, rawget, setmetatable

local WEAK = { __mode = "v" }
local MOST_TARGETS = 512

---Remembers targets in Lua, since a call to a C function would end a compiled trace.
---@param resolve Resolve
---@param _ function
---@param count integer?
---@return function
local function compiled(resolve, _, count)
  ---@type table<any, function>
  local targets = setmetatable({}, WEAK)
  local size = 0

  ---@param self any
  ---@return function
  local function find(self)
    local target, stamp = resolve(self)
    if stamp then
      if size == MOST_TARGETS then targets, size = setmetatable({}, WEAK), 0 end
      targets[stamp], size = target, size + 1
    end
    return target
  end

  ---@param self any
  ---@return function?
  local function known(self)
    local metatable = real_metatable(self)
    return metatable and targets[rawget(metatable, "stamp")]
  end

  return forwarder(find, known, count)
end

---Makes a test that passes only live objects whose metatable is up to date.
---@param tostring function The `__tostring` of objects, which no script can get.
---@return fun(value: any): any
local function object_test(tostring)
  return function(value)
    local metatable = real_metatable(value)
    return metatable and rawget(metatable, "stamp")
      and rawequal(rawget(metatable, "__tostring"), tostring)
  end
end

return compiled, follower, object_test
