-- One random move of a game. All that it remembers is in `M.State`.
local overlua = require("overlua")
local M = Class()
local S = M.State
local random = math.random

S.units, S.tables, S.timers, S.layers, S.marks, S.sum = {}, { {} }, {}, {}, {}, 0
M.omen = overlua.Event()

local function any(list)
  return list[random(math.max(#list, 1))]
end

local function unit()
  return any(Native.Unit.GetObjects()) or Spawn("Unit")
end

local function value()
  local makers = {
    function() return random(100) end,
    random,
    function() return string.char(random(0, 255), random(0, 255)) end,
    function() return any(S.tables) end,
    function() return any(S.units) end,
    function() return unit().pos end,
    function() return Copy(unit().route) end,
    function() return Spawn("Loot") end,
    function() return M.count end,
    function() return unit():GetClass() end,
  }
  return any(makers)()
end

-- The sum depends on the order of the calls.
function M.count(owner, amount, data)
  S.sum = (S.sum * 31 + (owner and owner:GetId() or 0) + amount + random(9)) % 1000003
  if data then
    data.sum = S.sum
  end
end

Timer.Start {
  duration = 0.7,
  iterations = math.huge,
  callback = function(_, run) M.count(nil, run) end,
}

local function spawn()
  local class = any { "Unit", "Orc", "Troll", "undead:Vampire" }
  local module = random(2) == 1 and "brain" or nil
  S.units[#S.units + 1] = Spawn(class, { module = module, tag = any { "a", "b" } })
end

local moves = {
  spawn,
  spawn,
  function() unit():hurt(random(5)) end,
  function() unit():hurt(random(5)) end,
  function() local doomed = unit(); any { doomed.Destroy, doomed.QueueDestroy }(doomed) end,
  function() local child = unit(); pcall(child.SetParent, child, unit()) end,
  function() S.tables[#S.tables + 1] = { value() } end,
  function() any(S.tables)[any { "x", "y", 2.5, unit() }] = value() end,
  function() unit()[any { "hat", "boots" }] = value() end,
  function() S.marks[unit()] = value() end,
  function() unit().route:Add { x = random(), y = random(9) } end,
  function() unit().stock[any { "rope", "axe", "oil" }] = random(9) end,
  function() unit().target, unit().fear = any(S.units), random(9) end,
  function()
    local target = unit()
    local ok, layer = pcall(target.AddLayer, target, any { "shield", "undead:poison" })
    S.layers[#S.layers + 1] = ok and layer or nil
  end,
  function() local layer = any(S.layers); return layer and layer:Restore() end,
  function()
    S.timers[#S.timers + 1] = Timer.Start {
      duration = random(8) / 4,
      iterations = random(4),
      owner = random(2) == 1 and unit() or nil,
      clock = any { "game", "real" },
      callback = M.count,
      data = any(S.tables),
    }
  end,
  function()
    local timer = any(S.timers)
    return timer and timer[any { "Pause", "Resume", "Cancel" }](timer)
  end,
  function() any({ unit().on_hit, M.omen }):Add(unit(), M.count) end,
  function() unit().on_hit:Remove(unit(), M.count) end,
  function() M.omen:Broadcast(random(9)) end,
  function()
    local holder = unit()
    holder.bell = holder.bell or overlua.Event()
    holder.bell:Add(holder, M.count)
  end,
  function() local bell = unit().bell; return bell and bell:Broadcast(1) end,
  function() M.count(nil, #unit():trail() + require("undead:main").roll()) end,
  function() require("undead:main").remember(value()) end,
  function()
    for marked in pairs(S.marks) do
      M.count(marked, 0)
    end
  end,
}

function M.move()
  any(moves)()
end

return M
