local M = Class()

local function spin()
  while true do end
end

local ways = {
  spin,
  function()
    while true do pcall(spin) end
  end,
  function() coroutine.wrap(spin)() end,
  function() string.find(("a"):rep(40), ("a*"):rep(40) .. "b") end,
  function()
    local hoard = "x"
    while true do hoard = hoard .. hoard end
  end,
}

function M.bounty(way) ways[way]() end

return M
