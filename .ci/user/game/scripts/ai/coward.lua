local M = Class()

function M:take_damage() return 0 end

return M
