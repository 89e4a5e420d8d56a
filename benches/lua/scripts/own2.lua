local M = Class("own1")

---@param value integer
---@return integer
function M:echo(value) return self.Super.echo(self, value) + 1 end

return M
