-- The `__index` and `__newindex` of all objects while the FFI is on. `convert/ffi.lua` explains
-- their shape. They leave what they cannot do to the functions in the object's metatable.
--
-- A finalizer or a hook can change an object's layers, or destroy it, after Lua has chosen one of
-- these. The metatable then lacks a field, and the access starts again.

---@class ObjectMetatable
---@field members table|false|nil the table that `access.rs` describes
---@field index (fun(object: table, key: any): any)|false
---@field scalars table<string, integer>? the index of each property that may take a scalar
---@field assign fun(object: table, key: any, value: any)

---@type table, (fun(object: table): ObjectMetatable), lightuserdata, table<string, lightuserdata>
local tools, real_metatable, converter_address, callees = ...

local rawget, type = rawget, type
local enter, leave, encode, decode = tools.enter, tools.leave, tools.encode, tools.decode
local view, view_epoch = tools.view, tools.view_epoch

local converter = tools.cast("void *", converter_address)
local read = tools.cast("double (*)(void *, int32_t)", callees.read)
local find = tools.cast("double (*)(void *, int32_t)", callees.find)
local write = tools.cast("double (*)(void *, int32_t, double)", callees.write)

---@param object table
---@param property integer
---@return number|boolean|nil
local function read_scalar(object, property)
  enter(object)
  return (decode(leave(read(converter, property))))
end

---Gives the view or the event that a property has in Lua already.
---@param object table
---@param property integer
---@return userdata?
local function find_userdata(object, property)
  local epoch = view_epoch()
  enter(object)
  local number = leave(find(converter, property))
  if not number then return nil end
  if number > 0 then return (view(number, epoch)) end
  return tools.events[-number]
end

---@param object table
---@param property integer
---@param value any
---@return number? is_stored
local function write_scalar(object, property, value)
  enter(object)
  return (leave(write(converter, property, encode(value))))
end

-- luacheck: no unused args

---@param object table
---@param key any
---@param ... nil
---@return any
function tools.index(object, key, ...)
  local metatable = real_metatable(object)
  local members = metatable.members
  if not members then return object[key] end
  local member = members[key]
  local kind = type(member)
  if kind == "function" or kind == "nil" then return member end
  if kind == "table" then return (rawget(member, key)) end
  if kind == "number" then
    local value
    if member >= 0 then
      value = read_scalar(object, member)
    else
      value = find_userdata(object, -1 - member)
    end
    if value ~= nil then return value end
  end
  local index = metatable.index
  if not index then return object[key] end
  return (index(object, key))
end

---@param object table
---@param key any
---@param value any
---@param ... nil
function tools.newindex(object, key, value, ...)
  local metatable = real_metatable(object)
  local scalars = metatable.scalars
  if not scalars then
    object[key] = value
    return
  end
  local property = scalars[key]
  if not (property and write_scalar(object, property, value)) then
    metatable.assign(object, key, value)
  end
end
