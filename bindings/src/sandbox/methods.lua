-- The functions that one scope reads from stand-ins. Each scope has its own, whose frames say on
-- whose behalf a function runs even after a tail call.

---@type table
local stand_ins = ...
local originals, results, new_cache = stand_ins.originals, stand_ins.results, stand_ins.new_cache

local rawequal = rawequal

---For each stand-in, the functions that have been read from it.
---@type table<table, table<function, function>>
local methods = stand_ins.new_weak_keys()

---A method that is called on the stand-in gets the table itself, since its own code may change it.
---@param self table a stand-in
---@param body function
---@return function
return function(self, body)
  local known = methods[self] or new_cache()
  methods[self] = known
  local method = known[body]
  if method then return method end
  ---@param _ table
  ---@param ... any
  local function call_on_table(_, ...) return results(self, body(originals[self], ...)) end
  method = function(...)
    if rawequal((...), self) then return call_on_table(...) end
    return results(self, body(...))
  end
  known[body] = method
  return method
end
