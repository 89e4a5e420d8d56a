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

-- The soldier of the whole frame, and its parent.
local native_tick = native.tick
local Unit, wounds = {}, 0

if wrapped then
  function Unit:tick(steps)
    self.age = self.age + steps
    return native_tick(self.native, steps)
  end
else
  function Unit:tick(steps)
    self.age = self.age + steps
    return native_tick(self, steps)
  end
end

---@param amount integer
function M:wounded(amount) wounds = wounds + amount end

---@param id integer
function M:enlist(id)
  self.age = id
  self.on_hit:Add(self, M.wounded)
end

---@param steps integer
---@return integer
function M:tick(steps)
  local before, armor = wounds, self.armor
  self.health = self.health - armor
  self:heal(armor)
  if self.age % 8 == 0 then self.on_hit:Broadcast(armor) end
  return Unit.tick(self, steps) + self.health + wounds - before
end

---The loop is in Lua, so that a frame enters Lua once.
---@param soldiers table[]
---@param steps integer
---@return integer
function M.frame(soldiers, steps)
  local sum, tick = 0, M.tick
  for index = 1, #soldiers do sum = sum + tick(soldiers[index], steps) end
  return sum
end

-- One tally for all listeners, so that the check of a row's sum is one call.
local heard = 0

---@param amount integer
function M:hear(amount) heard = heard + amount * self.weight end

---@param source any
function M:listen(source)
  self.weight = 1
  source.on_hit:Add(self, M.hear)
end

---@return integer sum What all listeners have heard since the last call.
function M:tell()
  local sum = heard
  heard = 0
  return sum
end

if not wrapped then return M end

local getters = { health = native.get_health, armor = native.get_armor, name = native.get_name }
local setters = { health = native.set_health, armor = native.set_armor, name = native.set_name }
setters.pos, setters.bag = native.set_pos, native.set_bag

-- A view is made once and then kept, under a key that leaves assignments to `__newindex`.
local views = { pos = "kept_pos", bag = "kept_bag", on_hit = "kept_on_hit" }
local rawset, setmetatable = rawset, setmetatable

local class = {
  __index = function(self, key)
    local member = M[key]
    if member ~= nil then return member end
    local get = getters[key]
    if get then return get(self.native) end
    local kept = views[key]
    if not kept then return nil end
    local view = self[kept]
    if view then return view end
    view = native["get_" .. key](self.native)
    rawset(self, kept, view)
    return view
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
