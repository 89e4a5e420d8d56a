-- `math.random` and `math.randomseed` on a scope's own generator.

---@type table, (fun(seed: number?, second: integer?): integer, number), fun(message: string)
local maths, draw, fail = ...

local error, select, tonumber, type = error, select, tonumber, type
local floor, to_integer = math.floor, math.tointeger

---@param name string
---@param value any
---@param position integer
---@return number
local function number_argument(name, value, position)
  return tonumber(value) or fail("bad argument #" .. position .. " to '" .. name
    .. "' (number expected, got " .. type(value) .. ")")
end

---@param name string
---@param value any
---@param position integer
---@return integer
local function integer_argument(name, value, position)
  local number = number_argument(name, value, position)
  return to_integer and to_integer(number) or not to_integer and number % 1 == 0 and number
    or fail("bad argument #" .. position .. " to '" .. name
      .. "' (number has no integer representation)")
end

---@param ... integer nothing, the greatest result, or the least and the greatest
---@return number
function maths.random(...)
  local count, low, high = select("#", ...), ...
  local bits, fraction = draw()
  if count == 0 then return fraction end
  if count > 2 then error("wrong number of arguments", 2) end
  low = integer_argument("random", low, 1)
  if count == 2 then
    high = integer_argument("random", high, 2)
  elseif low == 0 then
    return bits
  else
    low, high = 1, low
  end
  if low > high then error("bad argument #1 to 'random' (interval is empty)", 2) end
  local span = high - low + 1
  if span > 0 and span < 2 ^ 32 then return low + floor(fraction * span) end
  if span > 0 then return low + bits % span end
  -- The interval holds more than half of all integers.
  while bits < low or bits > high do
    bits = draw()
  end
  return bits
end

---Without arguments, the seed comes from the scope's own sequence, so that a replay is the same.
---@param ... number the two parts of the seed, which are optional
---@return number first
---@return integer second
function maths.randomseed(...)
  local first, second = ...
  if select("#", ...) == 0 then first = floor(select(2, draw()) * 2 ^ 53) end
  first = number_argument("randomseed", first, 1)
  second = second == nil and 0 or integer_argument("randomseed", second, 2)
  draw(first, second)
  return to_integer and to_integer(first) or first, second
end
