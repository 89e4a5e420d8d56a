local M = Class()

function M:take_damage(amount) return M.Super.take_damage(self, amount + 1) end

return M
