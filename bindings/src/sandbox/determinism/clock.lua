-- Clocks and counters that are the same in every process.
--
-- The time is that of the game clock, which starts at the beginning of 1970, and the zone is UTC.

local tools = ...
---@type table, (fun(message: string): any), fun(): number
local globals, fail, seconds = tools.globals, tools.fail, tools.seconds

local collectgarbage, next, tonumber, type = collectgarbage, next, tonumber, type

---The size of the heap, and when a cycle ends, follow the order of Lua's hash tables.
---@param ... any
---@return any ...
function globals.collectgarbage(...)
  if ... == "count" then return 0.0 end
  if ... ~= "step" then return collectgarbage(...) end
  collectgarbage(...)
  return true
end
if globals.gcinfo then
  function globals.gcinfo() return 0 end
end

local system = globals.os
if not system then return end
local date = system.date
---@type fun(number: number): any
local to_integer = globals.math and globals.math.tointeger or tonumber

local DAY = 24 * 60 * 60
---From the first of March in the year 0 to the beginning of 1970.
local DAYS_BEFORE_1970 = 719468

---@param number number
---@param divisor integer
---@return number
local function quotient(number, divisor) return (number - number % divisor) / divisor end

---@param fields table
---@param name string
---@param default integer?
---@return number
local function field(fields, name, default)
  local value = fields[name]
  if value == nil then return default or fail("field '" .. name .. "' missing in date table") end
  value = tonumber(value)
  if not value or value % 1 ~= 0 then return fail("field '" .. name .. "' is not an integer") end
  if value >= 2 ^ 31 or value < -2 ^ 31 then fail("field '" .. name .. "' is out-of-bound") end
  return value
end

system.clock = seconds

---@param fields table?
---@return integer
function system.time(fields)
  if fields == nil then return to_integer(quotient(seconds(), 1)) end
  if type(fields) ~= "table" then
    fail("bad argument #1 to 'time' (table expected, got " .. type(fields) .. ")")
  end
  -- In years that start with March, a leap day comes last, and each five months have 153 days.
  local months = field(fields, "year") * 12 + field(fields, "month") - 3
  local year = quotient(months, 12)
  local days = 365 * year + quotient(year, 4) - quotient(year, 100) + quotient(year, 400)
    + quotient(153 * (months % 12) + 2, 5) + field(fields, "day") - 1 - DAYS_BEFORE_1970
  local time = to_integer(days * DAY + field(fields, "hour", 12) * 3600
    + field(fields, "min", 0) * 60 + field(fields, "sec", 0))
  for name, value in next, date("!*t", time) or {} do
    fields[name] = value
  end
  return time
end

local sub = globals.string and globals.string.sub

---@param format any
---@param time any
---@return any format
---@return any time
local function in_utc(format, time)
  if format == nil then format = "%c" end
  if type(format) == "string" and sub(format, 1, 1) ~= "!" then format = "!" .. format end
  if time == nil then time = to_integer(quotient(seconds(), 1)) end
  return format, time
end

system.date = tools.front(date, in_utc) or function(...) return date(in_utc(...)) end
