-- One scope's copies of the standard libraries, in which long calls are charged before they run.

local tools = ...
---@type fun(steps: number, bytes: number?), fun(seed: number?): integer, number
local charge, draw = tools.charge, tools.draw

local error, next, select, tonumber, type = error, next, select, tonumber, type
local getmetatable, setmetatable = getmetatable, setmetatable
local floor, log, rep = math.floor, math.log, string.rep

local is_jit, originals = tools.jit_load ~= nil, tools.originals
local newproxy, rawlen = tools.newproxy, rawlen

local BATCH = 1024
local LARGE_STRING = 16384
local LONGEST_NUMBER = 24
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

---@param text string
---@param count integer
---@param separator string?
---@return string
function strings.rep(text, count, separator)
  local times = amount(count, 0)
  local size = size_of(text) + size_of(separator or "")
  if times * size > LARGE_STRING then charge(0, times * size) end
  spend(times / 4)
  return (rep(text, count, separator))
end

local tables = copy(table)
local concat, insert, move, remove = table.concat, table.insert, table.move, table.remove
local sort, unpack = table.sort, table.unpack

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

---@param list any[]
---@param ... any a value, or a position and a value
function tables.insert(list, ...)
  if is_jit then check_writable(list) end
  if select("#", ...) == 2 then list = shifted(list, (...)) end
  insert(list, ...)
end

---@param list any[]
---@param position integer?
---@return any
function tables.remove(list, position)
  if is_jit then check_writable(list) end
  if position ~= nil then list = shifted(list, position) end
  return (remove(list, position))
end

---@param list any[]
---@param separator string?
---@param first integer?
---@param last integer?
---@return string
function tables.concat(list, separator, first, last)
  local fixed, length = measured(list)
  spend(amount(last, length) - amount(first, 1))
  return (concat(fixed, separator, first, last))
end

---@param list any[]
---@param first integer?
---@param last integer?
---@return any ...
function tables.unpack(list, first, last)
  local fixed, length = measured(list)
  spend(amount(last, length) - amount(first, 1))
  return unpack(fixed, first, last)
end

---@param list any[]
---@param first integer
---@param last integer
---@param ... any the place and the list to move to
---@return any[]
function tables.move(list, first, last, ...)
  local target = select(2, ...) or list
  local is_plain = getmetatable(list) == nil and getmetatable(target) == nil
  spend((amount(last, 0) - amount(first, 0)) / (is_plain and SHIFTS_PER_STEP or 1))
  check_writable(target)
  if is_jit and originals[list] then list = measured(list) end
  return (move(list, first, last, ...))
end

---@param list any[]
---@param less (fun(a: any, b: any): boolean)?
function tables.sort(list, less)
  check_writable(list)
  local fixed, length = measured(list)
  if length > 1 then spend(length * log(length, 2)) end
  sort(fixed, less)
end

local maths = copy(math)

---@param value any
---@param position integer
---@return integer
local function bound(value, position)
  local number = tonumber(value)
  if not number or number % 1 ~= 0 then
    error("bad argument #" .. position .. " to 'random' (an integer is expected)", 3)
  end
  return floor(number)
end

---@param low integer?
---@param high integer?
---@return number
function maths.random(low, high)
  local bits, fraction = draw()
  if low == nil and high == nil then return fraction end
  if low == 0 and high == nil then return bits end
  if high == nil then
    low, high = 1, bound(low, 1)
  else
    low, high = bound(low, 1), bound(high, 2)
  end
  if low > high then error("bad argument to 'random' (interval is empty)", 2) end
  local span = high - low + 1
  if span > 0 and span < 2 ^ 32 then return low + floor(fraction * span) end
  if span > 0 then return low + bits % span end
  -- The interval holds more than half of all integers.
  while bits < low or bits > high do
    bits = draw()
  end
  return bits
end

---@param seed number?
function maths.randomseed(seed) draw(tonumber(seed)) end

local system = os or {}

return {
  string = strings,
  table = tables,
  math = maths,
  coroutine = copy(coroutine),
  utf8 = utf8 and copy(utf8),
  os = { clock = system.clock, date = system.date, difftime = system.difftime, time = system.time },
}, copy(strings)
