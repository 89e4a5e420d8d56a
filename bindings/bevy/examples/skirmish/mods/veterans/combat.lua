local M = Class()

---@param power integer
---@param armor integer
function M.damage(power, armor)
  return M.Super.damage(power, math.floor(armor / 2))
end

return M
