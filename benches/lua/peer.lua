-- The Lua side of the hand-written peers: the functions of `scripts/`, and the wrapper class.

---@type table<string, function>, string
local native, style = ...

local wrapped = style == "wrapper"
local native_echo, native_heal, native_take_damage = native.echo, native.heal, native.take_damage

---What objects find by name, beside their properties and script fields.
local M = {}

function M:Initialize() self.hits = 0 end

---@param value integer
---@return integer
function M:echo(value) return value end

---@param value integer
---@return integer
function M:double(value) return value * 2 end

-- Three layers. Each names its parent directly, as nothing can come between them later.
local A, B, C = {}, {}, {}
function B:echo(value) return A.echo(self, value) + 1 end
function C:echo(value) return B.echo(self, value) + 1 end

if wrapped then
  function A:echo(value) return native_echo(self.native, value) + 1 end
  function M:heal(amount) return native_heal(self.native, amount) end
  function M:take_damage(amount)
    self.hits = self.hits + 1
    return native_take_damage(self.native, amount - self.armor)
  end
else
  function A:echo(value) return native_echo(self, value) + 1 end
  function M:take_damage(amount)
    self.hits = self.hits + 1
    return native_take_damage(self, amount - self.armor)
  end
end
M.layered_echo = C.echo

if not wrapped then return M end

local getters = { health = native.get_health, armor = native.get_armor, name = native.get_name }
local setters = { health = native.set_health, armor = native.set_armor, name = native.set_name }
local rawset, setmetatable = rawset, setmetatable

local class = {
  __index = function(self, key)
    local member = M[key]
    if member ~= nil then return member end
    local get = getters[key]
    if get then return get(self.native) end
  end,
  __newindex = function(self, key, value)
    local set = setters[key]
    if set then return set(self.native, value) end
    rawset(self, key, value)
  end,
}

---@param userdata userdata
---@return table
function M.wrap(userdata)
  local self = setmetatable({ native = userdata }, class)
  M.Initialize(self)
  return self
end

return M
