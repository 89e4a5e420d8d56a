-- The work of the rows that start in Lua. Every contender with properties runs the same text.

---@alias Loop fun(actor: any, rounds: integer): integer

---@type table<string, Loop>
local loops = {}

function loops.native_call(actor, rounds)
  local sum = 0
  for _ = 1, rounds do sum = sum + actor:heal(3) end
  return sum
end

function loops.property_read(actor, rounds)
  local sum = 0
  for _ = 1, rounds do sum = sum + actor.armor end
  return sum
end

function loops.property_write(actor, rounds)
  for round = 1, rounds do actor.health = round end
  return actor.health
end

function loops.script_field(actor, rounds)
  actor.hits = 0
  for _ = 1, rounds do actor.hits = actor.hits + 1 end
  return actor.hits
end

function loops.script_call(actor, rounds)
  local sum = 0
  for _ = 1, rounds do sum = sum + actor:double(3) end
  return sum
end

-- The same calls on a list of objects, so that none is called twice in a row.

function loops.native_turns(actors, rounds)
  local sum = 0
  for _ = 1, rounds do
    for index = 1, #actors do sum = sum + actors[index]:heal(3) end
  end
  return sum
end

function loops.script_turns(actors, rounds)
  local sum = 0
  for _ = 1, rounds do
    for index = 1, #actors do sum = sum + actors[index]:double(3) end
  end
  return sum
end

-- Values with parts.

function loops.string_read(actor, rounds)
  local sum = 0
  for _ = 1, rounds do sum = sum + #actor.name end
  return sum
end

function loops.string_write(actor, rounds)
  for _ = 1, rounds do actor.name = "an ogre" end
  return #actor.name * rounds
end

function loops.struct_read(unit, rounds)
  local sum = 0
  for _ = 1, rounds do sum = sum + unit.pos.x end
  return sum
end

function loops.nested_write(unit, rounds)
  for round = 1, rounds do unit.pos.y = round end
  return unit.pos.y
end

function loops.list_read(unit, rounds)
  local sum = 0
  for _ = 1, rounds do
    local bag = unit.bag
    for index = 1, #bag do sum = sum + bag[index] end
  end
  return sum
end

function loops.list_copy(unit, rounds)
  local sum, to_table = 0, ToTable
  for _ = 1, rounds do
    local bag = to_table(unit.bag)
    sum = sum + #bag * bag[#bag]
  end
  return sum
end

local items = {}
for index = 1, 1024 do items[index] = 1 end

function loops.list_write(unit, rounds)
  for _ = 1, rounds do unit.bag = items end
  return #unit.bag * rounds
end

-- The same work for a userdata that has only methods.

function loops.getter_call(actor, rounds)
  local sum = 0
  for _ = 1, rounds do sum = sum + actor:get_armor() end
  return sum
end

function loops.setter_call(actor, rounds)
  for round = 1, rounds do actor:set_health(round) end
  return actor:get_health()
end

return loops
