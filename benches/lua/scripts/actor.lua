-- The module of the measured actors. `lua/peer.lua` has the same functions for the peers.

---@class BenchActor
---@field hits integer
---@field armor integer
local M = Class()

function M:Initialize() self.hits = 0 end

---@param value integer
---@return integer
function M:echo(value) return value end

---@param value integer
---@return integer
function M:double(value) return value * 2 end

---@param amount integer
---@return integer
function M:take_damage(amount)
  self.hits = self.hits + 1
  return M.Overridden.take_damage(self, amount - self.armor)
end

return M
