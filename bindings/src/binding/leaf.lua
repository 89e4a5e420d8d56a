-- A function that calls one leaf method through the FFI, and leaves any other call to `general`.
-- This file is compiled for each such function, so that its upvalues are constants in a trace.

---`is_top` is 1 if an override of the method would take the call, and otherwise 0. `count` is how
---many arguments it takes, with its receiver.
---@type table, function, lightuserdata, integer, integer, "nothing"|"boolean"|"number"
local tools, general, address, is_top, count, gives = ...

local select, call_leaf, finish = tools.select, tools.call_leaf, tools.finish_leaf
local call = tools.leaf_callees[count - 1]
local method, give = tools.cast("void *", address), tools.give[gives]

return function(...)
  if select("#", ...) == count then
    local result = call_leaf(call, method, is_top, ...)
    if result then
      if result - result == 0 then return give(result) end
      return finish()
    end
  end
  return general(...)
end
