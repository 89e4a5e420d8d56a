local M = Class()

---@param amount integer
function M:hear(amount) self.heard = self.heard + amount end

---@param args { source: any }
function M:Initialize(args)
  self.heard = 0
  args.source.on_hit:Add(self, M.hear)
end

---@return integer heard The sum since the last call.
function M:echo()
  local heard = self.heard
  self.heard = 0
  return heard
end

return M
