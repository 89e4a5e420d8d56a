-- One frame of an actor: three properties read and one written, a native call, `Super` twice,
-- and in every eighth frame an event. `lua/peer.lua` has the same for the peers.

local M = Class("unit")

local wounds = 0

---@param amount integer
function M:wounded(amount) wounds = wounds + amount end

function M:Initialize() self.on_hit:Add(self, M.wounded) end

---@param steps integer
---@return integer
function M:tick(steps)
  local before, armor = wounds, self.armor
  self.health = self.health - armor
  self:heal(armor)
  if self.age % 8 == 0 then self.on_hit:Broadcast(armor) end
  return M.Super.tick(self, steps) + self.health + wounds - before
end

return M
