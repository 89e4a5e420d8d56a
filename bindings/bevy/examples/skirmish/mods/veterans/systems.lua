local overlua = require("overlua")
local M = Class()

function M.resolve_attacks()
  local battle = overlua.GetResources().Battle
  if battle.round > 1 then return M.Super.resolve_attacks() end
  table.insert(battle.log, "a truce")
  for entity, fighter in overlua.Query(Native.Fighter) do
    if fighter.name == "Knight" then entity:AddLayer("healer") end
  end
end

overlua.GetMessages().Died:Add(nil, function(_, died)
  local log = overlua.GetResources().Battle.log
  table.insert(log, died.killer.Fighter.name .. " has slain " .. died.name)
end)

return M
