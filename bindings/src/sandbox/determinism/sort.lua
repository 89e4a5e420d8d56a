-- A stable `table.sort`. Lua's own picks some pivots by the clock, which shows in where equal items
-- end up and in which pairs are compared. This is a merge sort, and writes only once it has ended.

local tools = ...
---@type table?, fun(message: string), fun(value: any): table?
local library, fail, raw_metatable = tools.globals.table, tools.fail, tools.getmetatable
if not library then return end

local rawget, type = rawget, type

local MOST_ITEMS = 2 ^ 31 - 2

---@param value any
---@return boolean
local function has_order(value)
  local metatable = raw_metatable(value)
  return metatable ~= nil and rawget(metatable, "__lt") ~= nil
end

---`<`, with its error at the script's line.
---@param left any
---@param right any
---@return boolean
local function is_less(left, right)
  local kind, other = type(left), type(right)
  local is_plain = kind == other and (kind == "number" or kind == "string")
  if not (is_plain or has_order(left) or has_order(right)) then
    fail("attempt to compare "
      .. (kind == other and "two " .. kind .. " values" or kind .. " with " .. other))
  end
  return left < right
end

---Merges each two neighbouring runs of `width` items into `target`.
---@param source any[]
---@param target any[]
---@param count integer
---@param width integer
---@param less fun(left: any, right: any): any
local function merge_runs(source, target, count, width, less)
  for start = 1, count, 2 * width do
    local middle, stop = start + width, start + 2 * width
    if middle > count then middle = count + 1 end
    if stop > count then stop = count + 1 end
    local left, right = start, middle
    for place = start, stop - 1 do
      if right < stop and (left >= middle or less(source[right], source[left])) then
        target[place], right = source[right], right + 1
      else
        target[place], left = source[left], left + 1
      end
    end
  end
end

tools.unstable_sort = library.sort

---@param list any
---@param less (fun(left: any, right: any): any)?
function library.sort(list, less)
  if type(list) ~= "table" and type(list) ~= "userdata" then
    fail("bad argument #1 to 'sort' (table expected, got " .. type(list) .. ")")
  end
  local count = #list
  if type(count) ~= "number" or count % 1 ~= 0 then fail("object length is not an integer") end
  if count < 2 then return end
  if count > MOST_ITEMS then fail("bad argument #1 to 'sort' (array too big)") end
  if less ~= nil and type(less) ~= "function" then
    fail("bad argument #2 to 'sort' (function expected, got " .. type(less) .. ")")
  end
  local source, target, width = {}, {}, 1
  for place = 1, count do
    source[place] = list[place]
  end
  while width < count do
    merge_runs(source, target, count, width, less or is_less)
    source, target, width = target, source, 2 * width
  end
  for place = 1, count do
    list[place] = source[place]
  end
end
