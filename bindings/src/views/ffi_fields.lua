-- The fields of structs through the FFI. `convert/ffi.lua` explains the shape of these functions.

local tools, metatable, views, converter_address, callees = ...

local type = type
local cast, encode, decode = tools.cast, tools.encode, tools.decode
local view_of, view_epoch = tools.view, tools.view_epoch

-- Each `uint32_t *` is a view. No other userdata may be passed as one.
local converter = cast("void *", converter_address)
local read = cast("double (*)(void *, uint32_t *, const char *, int32_t)", callees.read)
local find = cast("int32_t (*)(void *, uint32_t *, const char *, int32_t)", callees.find)
local write = cast("int32_t (*)(void *, uint32_t *, const char *, int32_t, double)", callees.write)

tools.views = views

---Gives a field that is a scalar, or that has a view in Lua already.
---@param view userdata
---@param name string
---@return number|boolean|userdata|nil
local function read_field(view, name)
  local value = decode(read(converter, view, name, #name))
  if value ~= nil then return value end
  local epoch = view_epoch()
  local number = find(converter, view, name, #name)
  if number > 0 then return (view_of(number, epoch)) end
  return nil
end

---@param view userdata
---@param name string
---@param value any
---@return boolean is_stored
local function write_field(view, name, value)
  return write(converter, view, name, #name, encode(value)) ~= 0
end

local index, assign = metatable.__index, metatable.__newindex

-- luacheck: no unused args

---@param view userdata
---@param key any
---@param ... nil
---@return any
local function quick_index(view, key, ...)
  if type(key) == "string" then
    local value = read_field(view, key)
    if value ~= nil then return value end
  end
  return (index(view, key))
end

---@param view userdata
---@param key any
---@param value any
---@param ... nil
local function quick_assign(view, key, value, ...)
  if type(key) ~= "string" or not write_field(view, key, value) then assign(view, key, value) end
end

---@param is_on boolean
function tools.switch_views(is_on)
  metatable.__index = is_on and quick_index or index
  metatable.__newindex = is_on and quick_assign or assign
end

tools.switch_views(true)
