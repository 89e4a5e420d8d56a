-- The fields of structs through the FFI. These make no tail calls, like those of `compiled.lua`.

local tools, metatable, real_metatable, converter_address, callees = ...

local setmetatable, type = setmetatable, type
local cast, tickets, encode = tools.cast, tools.tickets, tools.encode

-- Each `uint32_t *` is a view. No other userdata may be passed as one.
local converter = cast("void *", converter_address)
local read = cast("double (*)(void *, uint32_t *, const char *, int32_t)", callees.read)
local write = cast("int32_t (*)(void *, uint32_t *, const char *, int32_t, double)", callees.write)
local is_property = cast("int32_t (*)(void *, uint32_t *, double, int32_t)", callees.is_property)
local is_field =
  cast("int32_t (*)(void *, uint32_t *, uint32_t *, const char *, int32_t)", callees.is_field)

local WEAK = { __mode = "kv" }

---By name, and then by object or view, the view that a read has last given. Rust checks each use.
---@type table<string, table<any, userdata>>
local latest = {}

---@param value any
---@return boolean
local function is_view(value)
  return type(value) == "userdata" and real_metatable(value) == metatable
end

---@param owner any
---@param name string
---@param view userdata
local function remember(owner, name, view)
  local views = latest[name] or setmetatable({}, WEAK)
  latest[name], views[owner] = views, view
end

---Reads a property that may be a struct.
---@param object table
---@param name string
---@param property integer
---@param index fun(object: table, key: any): any
---@return any
function tools.read_struct(object, name, property, index)
  local views = latest[name]
  local view = views and views[object]
  if view and is_property(converter, view, tickets[object] or 0, property) ~= 0 then return view end
  local value = index(object, name)
  if is_view(value) then remember(object, name, value) end
  return value
end

local index, assign = metatable.__index, metatable.__newindex

metatable.__index = tools.replaces(function(view, key)
  if type(key) ~= "string" then return (index(view, key)) end
  local value = read(converter, view, key, #key)
  if value - value == 0 then return value end
  if value == value then return value > 0 end
  local views = latest[key]
  local part = views and views[view]
  if part and is_field(converter, part, view, key, #key) ~= 0 then return part end
  part = index(view, key)
  if is_view(part) and is_field(converter, part, view, key, #key) ~= 0 then
    remember(view, key, part)
  end
  return part
end, index)

metatable.__newindex = tools.replaces(function(view, key, value)
  if type(key) ~= "string" or write(converter, view, key, #key, encode(value)) == 0 then
    assign(view, key, value)
  end
end, assign)

tools.note_holder(metatable)
