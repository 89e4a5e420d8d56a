-- One scope's copies of the standard libraries, in which long calls are charged before they run.

local tools = ...
---@type fun(steps: number, bytes: number?)
local charge = tools.charge

local error, next, select, tonumber, type = error, next, select, tonumber, type
local getmetatable, setmetatable = getmetatable, setmetatable
local log = math.log

local is_jit, originals = tools.jit_load ~= nil, tools.originals
local newproxy, rawlen = tools.newproxy, rawlen
---Most functions here give the arguments for a standard one, which `front` then calls.
---@type fun(original: function, prepare: function): function
local front = tools.standard.front
local move_to_end = tools.standard.move_to_end

local BATCH = 1024
local LARGE_STRING = 16384
local LONGEST_NUMBER = 24
---No Lua's stack has room for more values.
local MOST_RESULTS = 1000000
---To ask for a longer string is a mistake that a script may catch, and not a use of memory.
local LONGEST_STRING = math.max(2 ^ 31 - 1, tools.memory)
---How many items of a plain list the library shifts for the price of one instruction.
local SHIFTS_PER_STEP = 8

---@param library table?
---@return table
local function copy(library)
  local result = {}
  for name, value in next, library or {} do
    result[name] = value
  end
  return result
end

local owed = 0

---@param steps number
local function spend(steps)
  if steps > 0 then owed = owed + steps end
  if owed >= BATCH then
    steps, owed = owed, 0
    charge(steps)
  end
end

---An argument as a float, which cannot wrap round. The library itself refuses what is no number.
---@param value any
---@param default number
---@return number
local function amount(value, default) return (tonumber(value) or default) + 0.0 end

---A list whose length stays as it was charged for, whatever its `__len` says the next time.
---@param list any
---@return any list
---@return number length
local function measured(list)
  local kind = type(list)
  if kind ~= "table" then return list, kind == "userdata" and amount(#list, 0) or 0 end
  if is_jit then
    -- Its `table` library is raw, so a read-only stand-in goes to it as a userdata.
    if not originals[list] then return list, rawlen(list) end
    local proxy, length = newproxy(true), #list
    local metatable = getmetatable(proxy)
    metatable.__index, metatable.__len = list, function() return length end
    return proxy, amount(length, 0)
  end
  local length = #list
  if getmetatable(list) ~= nil then
    local function fixed() return length end
    list = setmetatable({}, { __index = list, __newindex = list, __len = fixed })
  end
  return list, amount(length, 0)
end

local strings = copy(string)
strings.dump = nil
for name, metered in next, tools.patterns do
  strings[name] = metered
end

---@param text string|number
---@return integer
local function size_of(text) return type(text) == "string" and #text or LONGEST_NUMBER end

strings.rep = front(string.rep, function(...)
  local text, count, separator = ...
  if type(text) ~= "string" and type(text) ~= "number" then return ... end
  local times = amount(count, 0)
  if times % 1 ~= 0 and not is_jit then return ... end
  local size = size_of(text) + size_of(separator or "")
  if times * size > LONGEST_STRING then error("resulting string too large", 3) end
  if times * size > LARGE_STRING then charge(0, times * size) end
  spend(times / 4)
  return ...
end)

local tables = copy(table)

---Refuses a read-only stand-in on LuaJIT, where a raw write would change the stand-in itself.
---@param list any
local function check_writable(list)
  if is_jit and originals[list] then list[1] = nil end
end

---Charges for shifting the items from `position` on.
---@param list any
---@param position any
---@return any list as `measured` gives it
local function shifted(list, position)
  if type(list) == "table" and type(position) == "number" and getmetatable(list) == nil then
    spend((#list - (position + 0.0)) / SHIFTS_PER_STEP)
    return list
  end
  local fixed, length = measured(list)
  spend((length - amount(position, length)) / (type(list) == "table" and 1 or SHIFTS_PER_STEP))
  return fixed
end

tables.insert = front(table.insert, function(...)
  if is_jit then check_writable((...)) end
  if select("#", ...) ~= 3 then return ... end
  local list, position, value = ...
  return shifted(list, position), position, value
end)

tables.remove = front(table.remove, function(...)
  local list, position = ...
  if is_jit then check_writable(list) end
  if position == nil then return ... end
  list = shifted(list, position)
  if is_jit and type(list) == "table" and type(position) == "number" and position % 1 == 0
    and position >= 1 and position <= rawlen(list) then
    move_to_end(list, position)
    return list
  end
  return list, position
end)

tables.concat = front(table.concat, function(...)
  local list, separator, first, last = ...
  if list == nil then return ... end
  local fixed, length = measured(list)
  spend(amount(last, length) - amount(first, 1))
  return fixed, separator, first, last
end)

tables.unpack = front(table.unpack, function(...)
  local list, first, last = ...
  if list == nil then return ... end
  local length = 0
  if last == nil or is_jit and originals[list] then list, length = measured(list) end
  local count = amount(last, length) - amount(first, 1)
  if count < MOST_RESULTS then spend(count) end
  return list, first, last
end)

tables.move = front(table.move, function(...)
  local list, first, last, to, target = ...
  local is_plain = getmetatable(list) == nil and getmetatable(target or list) == nil
  spend((amount(last, 0) - amount(first, 0)) / (is_plain and SHIFTS_PER_STEP or 1))
  check_writable(target or list)
  if is_jit and originals[list] then return measured(list), first, last, to, target end
  return ...
end)

tables.sort = front(table.sort, function(...)
  local list, less = ...
  if list == nil then return ... end
  check_writable(list)
  local fixed, length = measured(list)
  if length > 1 then spend(length * log(length, 2)) end
  return fixed, less
end)

local system = os or {}

return {
  string = strings,
  table = tables,
  math = copy(math),
  coroutine = copy(coroutine),
  bit = bit and copy(bit), ---@diagnostic disable-line: undefined-global
  utf8 = utf8 and copy(utf8),
  os = { clock = system.clock, date = system.date, difftime = system.difftime, time = system.time },
}, copy(strings)
