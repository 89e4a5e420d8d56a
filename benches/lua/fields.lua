-- Script fields and script methods for the userdata peer. In Lua, they cost far less than a Rust
-- callback that reads a user value.

---@type table<string, function>
local members = {}

---@type table<userdata, table>
local fields = setmetatable({}, { __mode = "k" })

---The methods that make views. A view is made once, and then kept like a script field.
local views = { pos = "get_pos", bag = "get_bag", on_hit = "get_on_hit" }

---@param self userdata
---@param key any
---@return any
local function index(self, key)
  local member = members[key]
  if member ~= nil then return member end
  local own = fields[self]
  local value = own and own[key]
  if value ~= nil or not views[key] then return value end
  value = self[views[key]](self)
  own[key] = value
  return value
end

---@param self userdata
---@param key any
---@param value any
local function assign(self, key, value)
  local own = fields[self]
  if own then own[key] = value else fields[self] = { [key] = value } end
end

return members, index, assign
