-- The work of the rows that start in Lua. Every contender with properties runs the same text.
-- A round visits each object once. A loop that writes takes its sum from the last object, so that
-- the check adds no reads to the figure.

---@alias Loop fun(actors: any[], rounds: integer): integer

---@type table<string, Loop>
local loops = {}

function loops.native_call(actors, rounds)
  local sum = 0
  for _ = 1, rounds do
    for index = 1, #actors do sum = sum + actors[index]:heal(3) end
  end
  return sum
end

function loops.property_read(actors, rounds)
  local sum = 0
  for _ = 1, rounds do
    for index = 1, #actors do sum = sum + actors[index].armor end
  end
  return sum
end

function loops.property_write(actors, rounds)
  for round = 1, rounds do
    for index = 1, #actors do actors[index].health = round end
  end
  return actors[#actors].health * #actors
end

function loops.script_field(actors, rounds)
  local before = actors[#actors].hits
  for _ = 1, rounds do
    for index = 1, #actors do
      local actor = actors[index]
      actor.hits = actor.hits + 1
    end
  end
  return (actors[#actors].hits - before) * #actors
end

function loops.script_call(actors, rounds)
  local sum = 0
  for _ = 1, rounds do
    for index = 1, #actors do sum = sum + actors[index]:double(3) end
  end
  return sum
end

-- Values with parts.

function loops.string_read(actors, rounds)
  local sum = 0
  for _ = 1, rounds do
    for index = 1, #actors do sum = sum + #actors[index].name end
  end
  return sum
end

function loops.string_write(actors, rounds)
  for _ = 1, rounds do
    for index = 1, #actors do actors[index].name = "an ogre" end
  end
  return #actors[#actors].name * #actors * rounds
end

function loops.struct_read(units, rounds)
  local sum = 0
  for _ = 1, rounds do
    for index = 1, #units do sum = sum + units[index].pos.x end
  end
  return sum
end

function loops.nested_write(units, rounds)
  for round = 1, rounds do
    for index = 1, #units do units[index].pos.y = round end
  end
  return units[#units].pos.y * #units
end

function loops.list_read(units, rounds)
  local sum = 0
  for _ = 1, rounds do
    for index = 1, #units do
      local bag = units[index].bag
      for place = 1, #bag do sum = sum + bag[place] end
    end
  end
  return sum
end

function loops.list_copy(units, rounds)
  local sum, to_table = 0, ToTable
  for _ = 1, rounds do
    for index = 1, #units do
      local bag = to_table(units[index].bag)
      sum = sum + #bag * bag[#bag]
    end
  end
  return sum
end

local items = {}
for index = 1, 64 do items[index] = 1 end

function loops.list_write(units, rounds)
  for _ = 1, rounds do
    for index = 1, #units do units[index].bag = items end
  end
  return #units[#units].bag * #units * rounds
end

-- The same work for a userdata that has only methods.

function loops.getter_call(actors, rounds)
  local sum = 0
  for _ = 1, rounds do
    for index = 1, #actors do sum = sum + actors[index]:get_armor() end
  end
  return sum
end

function loops.setter_call(actors, rounds)
  for round = 1, rounds do
    for index = 1, #actors do actors[index]:set_health(round) end
  end
  return actors[#actors]:get_health() * #actors
end

return loops
