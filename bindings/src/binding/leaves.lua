-- Functions that call a leaf method through the FFI, in front of those that take any call.

local tools, binder_address, call_address, finish = ...

local select = select
local cast, tickets, encode = tools.cast, tools.tickets, tools.encode

local binder = cast("void *", binder_address)
local call =
  cast("double (*)(void *, void *, int32_t, double, double, double, double, double)", call_address)

---No trace starts in a function with `...`, so the call has one of its own.
---@param method any
---@param is_top integer
---@param self any
---@return number
local function attempt(method, is_top, self, a, b, c, d)
  local ticket = tickets[self] or 0
  return (call(binder, method, is_top, ticket, encode(a), encode(b), encode(c), encode(d)))
end

---A trace aborts where a function with `...` returns to Rust, so one of these does that.
local GIVE = {
  nothing = function() end,
  boolean = function(result) return result ~= 0 end,
  number = function(result) return result end,
}

---@param general function
---@param address lightuserdata of the method
---@param is_top integer 1 if an override of the method would take the call, and otherwise 0
---@param count integer how many arguments it takes, with its receiver
---@param gives "nothing"|"boolean"|"number"
---@return function
function tools.leaf(general, address, is_top, count, gives)
  local method, give = cast("void *", address), GIVE[gives]
  return tools.replaces(function(...)
    if select("#", ...) == count then
      local result = attempt(method, is_top, ...)
      if result - result == 0 then return give(result) end
      if result == result then return finish() end
    end
    return general(...)
  end, general)
end
