local M = Class()

-- One tally for all listeners, so that the check of a row's sum is one call.
local heard = 0

---@param amount integer
function M:hear(amount) heard = heard + amount * self.weight end

---@param args { source: any }
function M:Initialize(args)
  self.weight = 1
  args.source.on_hit:Add(self, M.hear)
end

---@return integer sum What all listeners have heard since the last call.
function M:echo()
  local sum = heard
  heard = 0
  return sum
end

return M
