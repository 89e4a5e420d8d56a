-- `next` and `pairs` in one order: booleans, numbers, strings, and then objects by id.
--
-- Lua's own order follows addresses and a seed that differ in each process. A loop here sorts the
-- keys once, and then visits those that the table still has.

local tools = ...
---@type table, (fun(message: string): any), fun(steps: number)
local globals, fail, charge = tools.globals, tools.fail, tools.charge
---@type (fun(value: any): integer?), (fun(): integer), fun(value: any): table?
local id_of, call_number, raw_metatable = tools.id_of, tools.call_number, tools.getmetatable
---@type fun(list: any[])?
local sort = tools.unstable_sort

local raw_next, raw_pairs = next, pairs
local rawequal, rawget, setmetatable, type = rawequal, rawget, setmetatable, type

---Sorting fewer keys costs about as much as the instructions that collect them.
local FEW_KEYS = 64
local STEPS_PER_KEY = 16
local BOOLEAN, NUMBER, STRING, OBJECT, OTHER = 1, 2, 3, 4, 5
local WEAK, WEAK_KEYS = { __mode = "kv" }, { __mode = "k" }

---@param key any
---@return integer rank
---@return any value what orders it among the keys of that rank
local function rank_of(key)
  local kind = type(key)
  if kind == "string" then return STRING, key end
  if kind == "number" then return NUMBER, key end
  if kind == "boolean" then return BOOLEAN, key and 1 or 0 end
  local id = kind == "table" and id_of(key)
  return id and OBJECT or OTHER, id or 0
end

---@param key any
---@return any
local function refuse(key)
  return fail("a key that is a " .. type(key) .. " has no order in the deterministic mode; use"
    .. " booleans, numbers, strings or objects as keys, or keep a list beside this table")
end

---@param list any[]
local function sort_list(list)
  if #list < 2 then return end
  if not sort then return fail("the deterministic mode needs the `table` library") end
  if #list > FEW_KEYS then charge(#list * STEPS_PER_KEY) end
  sort(list)
end

---The first key, which takes one pass and no sorting.
---@param subject table
---@return any key
local function first_key(subject)
  local first, first_rank, first_value = nil, OTHER + 1, 0
  for key in raw_next, subject do
    local rank, value = rank_of(key)
    if rank < first_rank or rank == first_rank and value < first_value then
      first, first_rank, first_value = key, rank, value
    end
  end
  return first
end

---The keys in order, or else one that has no order. A key that is alone needs none.
---@param subject table
---@param extra any a key that counts even if the table lacks it
---@return any[]? keys
---@return any unordered
local function keys_of(subject, extra)
  local groups, objects = {}, nil
  local key, count, unordered = extra, 0, nil
  local is_extra = extra ~= nil and rawget(subject, extra) == nil
  if not is_extra then key = raw_next(subject) end
  while key ~= nil do
    local rank, value = rank_of(key)
    if rank == OTHER then
      unordered = key
    else
      local group = groups[rank] or {}
      groups[rank], group[#group + 1] = group, value
      if rank == OBJECT then
        objects = objects or {}
        objects[value] = key
      end
    end
    count = count + 1
    if is_extra then key, is_extra = nil, false end
    key = raw_next(subject, key)
  end
  if unordered ~= nil then return count == 1 and { unordered } or nil, unordered end
  local keys = {}
  count = 0
  for rank = BOOLEAN, OBJECT do
    local group = groups[rank]
    if group then
      sort_list(group)
      for index = 1, #group do
        local value = group[index]
        if rank == BOOLEAN then value = value == 1 end
        if rank == OBJECT and objects then value = objects[value] end
        count = count + 1
        keys[count] = value
      end
    end
  end
  return keys
end

---The sorted keys of a table that `next` is going through. It keeps no object alive.
---@class overlua.Traversal
---@field keys any[]
---@field places table<any, integer>
---@field count integer

---These last for one of the host's calls, so that a loaded game goes on like the saved one.
---@type table<table, overlua.Traversal>
local traversals = setmetatable({}, WEAK_KEYS)
local traversals_call = 0

---@param subject table
---@param key any
---@return overlua.Traversal
local function traversal_at(subject, key)
  local call = call_number()
  if call ~= traversals_call then
    traversals, traversals_call = setmetatable({}, WEAK_KEYS), call
  end
  local known = traversals[subject]
  if known and known.places[key] then return known end
  if key ~= key then fail("invalid key to 'next'") end
  local keys, unordered = keys_of(subject, key)
  if not keys then return refuse(unordered) end
  local places, count = {}, #keys
  for place = 1, count do
    places[keys[place]] = place
  end
  known = { keys = setmetatable(keys, WEAK), places = setmetatable(places, WEAK), count = count }
  traversals[subject] = known
  return known
end

---@param subject table
---@param key any
---@return any key
---@return any value
local function ordered_next(subject, key)
  if type(subject) ~= "table" then
    fail("bad argument #1 to 'next' (table expected, got " .. type(subject) .. ")")
  end
  if key == nil then
    traversals[subject] = nil
    key = first_key(subject)
    if key == nil then return nil end
    return key, rawget(subject, key)
  end
  local traversal = traversal_at(subject, key)
  local keys = traversal.keys
  for place = traversal.places[key] + 1, traversal.count do
    local value = rawget(subject, keys[place])
    if value ~= nil then return keys[place], value end
  end
  traversals[subject] = nil
  return nil
end

---@param subject any
---@return function step
---@return any state
---@return any ...
local function ordered_pairs(subject)
  local metatable = raw_metatable(subject)
  if metatable and rawget(metatable, "__pairs") ~= nil then return raw_pairs(subject) end
  if type(subject) ~= "table" then
    fail("bad argument #1 to 'pairs' (table expected, got " .. type(subject) .. ")")
  end
  local keys, place = keys_of(subject), 0
  if not keys then return ordered_next, subject, nil end
  local count = #keys
  ---@param state any
  ---@param key any
  local function step(state, key)
    -- Some libraries take this function for `next`, and use it in other ways than a loop does.
    local is_looping = place <= count and rawequal(state, subject) and rawequal(key, keys[place])
    if not is_looping then return ordered_next(state, key) end
    repeat
      place = place + 1
      key = keys[place]
      local value = rawget(subject, key)
      if value ~= nil then return key, value end
    until key == nil
    return nil
  end
  return step, subject, nil
end

globals.next, globals.pairs = ordered_next, ordered_pairs
