local M = Class("actors.goblin")

function M:Initialize(args) self.rage = args.rage end

function M:armor() return self.Overridden.armor(self) + self.rage end

return M
