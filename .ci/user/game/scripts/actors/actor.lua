local M = Class()

function M.bounty(level) return M.Super.bounty(level) + 1 end

return M
