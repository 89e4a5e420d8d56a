-- Gives an override its default arguments when Lua calls it directly. It stays in Lua, so that the
-- call may yield.

local select = select

---@param body function The override.
---@param fill fun(...: any): ...: any Gives the arguments back, with defaults in place of nil.
---@param positions integer[] Where the parameters that have a default stand.
---@return function
return function(body, fill, positions)
  local count = #positions
  return function(...)
    for i = 1, count do
      if select(positions[i], ...) == nil then return body(fill(...)) end
    end
    return body(...)
  end
end
