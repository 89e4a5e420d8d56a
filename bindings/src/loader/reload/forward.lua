-- Makes the metatable of a table whose contents a reload has moved into an older one. A reference
-- that the reload could not change, such as a task's variable, then still reaches that table.

local pairs = pairs

---@param target table
---@return table
return function(target)
  local Forward = { __index = target, __newindex = target, __metatable = false }

  ---@return integer
  function Forward.__len() return #target end

  ---@param _ table
  ---@param ... any
  ---@return any ...
  function Forward.__call(_, ...) return target(...) end

  ---@return fun(): any, any
  function Forward.__pairs()
    local step, state, key = pairs(target)
    return function()
      local value
      key, value = step(state, key)
      return key, value
    end
  end

  return Forward
end
