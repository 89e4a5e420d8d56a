-- `__index` and `__newindex` for LuaJIT, where a call to a C function ends a compiled trace. These
-- serve script fields and module members themselves, and leave the rest to the C functions.
-- They make no tail calls: a trace that starts in a metamethod aborts at one, and after enough
-- aborts LuaJIT compiles nothing that calls the function.

local rawget, rawset, type = rawget, rawset, type

---@param members table the table that `access.rs` describes
---@param index fun(object: table, key: any): any
---@return function
local function reader(members, index)
  return function(object, key)
    local member = members[key]
    local kind = type(member)
    if kind == "function" or kind == "nil" then return member end
    if kind == "table" then return (rawget(member, key)) end
    return (index(object, key))
  end
end

---@param known table
---@param field lightuserdata what `known` has for each name that is fine as a script field
---@param assign fun(object: table, key: any, value: any)
---@return function
local function writer(known, field, assign)
  return function(object, key, value)
    if known[key] == field or type(key) == "number" then
      rawset(object, key, value)
    else
      assign(object, key, value)
    end
  end
end

return reader, writer
