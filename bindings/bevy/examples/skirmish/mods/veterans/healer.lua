---@class healer : Entity
local M = Class()

function M:update()
  self.Health.hp = math.min(self.Health.hp + 4, 30)
end

return M
