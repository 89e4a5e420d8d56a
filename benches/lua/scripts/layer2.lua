local M = Class("layer1")

---@param value integer
---@return integer
function M:echo(value) return M.Super.echo(self, value) + 1 end

return M
