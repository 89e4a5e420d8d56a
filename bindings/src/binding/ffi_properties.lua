-- `__index` and `__newindex` that reach scalar properties through the FFI. Otherwise they are those
-- of `compiled.lua`, and like those they make no tail calls.

local tools, vm_address, read_address, write_address = ...

local rawget, type = rawget, type
local tickets, encode = tools.tickets, tools.encode

local vm = tools.cast("void *", vm_address)
local read = tools.cast("double (*)(void *, double, int32_t)", read_address)
local write = tools.cast("int32_t (*)(void *, double, int32_t, double)", write_address)

---@param members table the table that `access.rs` describes
---@param index fun(object: table, key: any): any
---@param scalars table<string, integer> the index of each property that may be a scalar
---@param structs table<string, integer> the same for those that may be a struct
---@return function
function tools.reader(members, index, scalars, structs)
  local read_struct = tools.read_struct
  return function(object, key)
    local property = scalars[key]
    if property then
      local value = read(vm, tickets[object] or 0, property)
      if value - value == 0 then return value end
      if value == value then return value > 0 end
      return (index(object, key))
    end
    local member = members[key]
    local kind = type(member)
    if kind == "function" or kind == "nil" then return member end
    if kind == "table" then return (rawget(member, key)) end
    property = structs[key]
    if property then return (read_struct(object, key, property, index)) end
    return (index(object, key))
  end
end

---@param general fun(object: table, key: any, value: any)
---@param scalars table<string, integer>
---@return function
function tools.writer(general, scalars)
  return tools.replaces(function(object, key, value)
    local property = scalars[key]
    if not property or write(vm, tickets[object] or 0, property, encode(value)) == 0 then
      general(object, key, value)
    end
  end, general)
end
