-- The hop from one layer to the next. It stays in Lua, where it can yield and uses no C stack.

---A quicker `getmetatable` for objects, unless a JIT compiles the standard one.
---@type fun(self: any): any
local token_of = rawget(_G, "jit") and getmetatable or ...

local setmetatable = setmetatable

local WEAK = { __mode = "v" }
local MOST_TARGETS = 512

---Makes a function that passes its call on to whichever function `resolve` gives for the first
---argument. With that function comes the object's token, if the answer holds for every object that
---`getmetatable` gives the same token for.
---@param resolve fun(self: any): function, integer?
---@return function
return function(resolve)
  ---@type table<any, function>
  local targets = setmetatable({}, WEAK)
  local count = 0

  ---@param self any
  ---@return function
  local function find(self)
    local target, token = resolve(self)
    if token then
      if count == MOST_TARGETS then targets, count = setmetatable({}, WEAK), 0 end
      targets[token], count = target, count + 1
    end
    return target
  end

  return function(self, ...)
    return (targets[token_of(self)] or find(self))(self, ...)
  end
end
