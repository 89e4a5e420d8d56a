local M = Class()

function M:Initialize() self.age = self:GetId() end

---@param steps integer
---@return integer
function M:tick(steps)
  self.age = self.age + steps
  return M.Super.tick(self, steps)
end

return M
