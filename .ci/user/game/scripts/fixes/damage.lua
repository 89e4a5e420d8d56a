local M = Class()

function M:take_damage(amount) return self.Super.take_damage(self, math.min(amount, 10)) end

return M
