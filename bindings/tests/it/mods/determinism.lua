-- A game that prints, in each tick, whatever would differ between processes without the mode.

-- luacheck: read globals actor settings

local function keys(...)
  local all = {}
  for key in ... do all[#all + 1] = tostring(key) end
  return table.concat(all, " ")
end

local function random_words()
  local words = {}
  for n = 1, 20 do words["w" .. math.random(1000)] = n end
  return words
end

local function play()
  print(keys(pairs(random_words())), keys(next, random_words()))
  print(keys(pairs(settings)), keys(next, settings), keys(pairs(_G)))

  local stalls = {}
  for _ = 1, 50 do stalls[Spawn("Stall", { module = "host:fragile" })] = true end
  print(keys(pairs(stalls)), actor.ended)

  local stall = next(stalls)
  stall.prices = random_words()
  for word in pairs(random_words()) do stall.wares[word] = true end
  stall.shelf, stall.row = stall.prices, stall.wares
  print(keys(pairs(stall.prices)), keys(next, stall.wares), keys(pairs(ToTable(stall.prices))))
  print(stall.prices, stall.wares, stall.shelf, stall.row)

  local items, comparisons = {}, 0
  for n = 1, 300 do items[n] = n end
  table.sort(items, function(a, b)
    comparisons = comparisons + 1
    return a % 3 < b % 3
  end)
  print(table.concat(items, " "), comparisons)

  print({}, play, coroutine.create(play), ("%s"):format(items))
  print(os.time(), os.clock(), os.date(), collectgarbage("count"), math.random())
end

Timer.Start{ duration = 1, iterations = 6, callback = play }
