-- Wraps one override of a mod, so that the clock runs for that mod during its calls.

---@type function, (fun(account: integer?, is_call: boolean?): integer?), integer
local body, switch, account = ...

---@param outer integer?
---@param ... any
---@return any ...
local function leave(outer, ...)
  switch(outer)
  return ...
end

return function(...) return leave(switch(account, true), body(...)) end
