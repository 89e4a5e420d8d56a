-- What the functions of `leaf.lua` share.

---@type table, lightuserdata, table<integer, lightuserdata>, function
local tools, binder_address, entries, finish = ...

local enter, leave, encode = tools.enter, tools.leave, tools.encode

local binder = tools.cast("void *", binder_address)

tools.select, tools.finish_leaf = select, finish

---The callee for each number of arguments. It ignores the further ones.
tools.leaf_callees = {}
for count, entry in next, entries do
  tools.leaf_callees[count] =
    tools.cast("double (*)(void *, void *, int32_t, double, double, double, double)", entry)
end

---No trace starts in a function with `...`, so the call has one of its own.
---@param call any
---@param method any
---@param is_top integer
---@param self any
---@return number?
function tools.call_leaf(call, method, is_top, self, a, b, c, d)
  enter(self)
  return (leave(call(binder, method, is_top, encode(a), encode(b), encode(c), encode(d))))
end

---A trace aborts where a function with `...` returns to Rust, so one of these does that.
tools.give = {
  nothing = function() end,
  boolean = function(result) return result ~= 0 end,
  number = function(result) return result end,
}
