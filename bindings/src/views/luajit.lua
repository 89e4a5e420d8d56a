-- LuaJIT's `table` library and `ipairs` ignore metamethods. These stand in for them on views, and
-- are written in Lua so that their use on plain tables stays compiled.

---@type table, table, function, function, function
local globals, metatable, insert, remove, adapt_sort = ...

local error, select, tonumber, type = error, select, tonumber, type
local library = globals.table

---@param view any
---@param place integer
---@return integer? place
---@return any item
local function next_item(view, place)
  local item = view[place + 1]
  if item ~= nil then return place + 1, item end
end

---@param view any
function metatable.__ipairs(view) return next_item, view, 0 end

if type(library) ~= "table" then return end

---The items of a list from `first` to `last`, at the same positions in a plain table.
---@param list any
---@param first integer?
---@param last integer?
---@return any[] items
---@return integer first
---@return integer last
local function slice(list, first, last)
  first, last = first or 1, last or #list
  if last - first > #list + 8000 then error("the range lies far outside the list", 2) end
  local items = {}
  for place = first, last do
    items[place] = list[place]
  end
  return items, first, last
end

local concat, move, sort, unpack = library.concat, library.move, library.sort, library.unpack
local for_views = { insert = insert, remove = remove }

---@param view any
---@param separator string?
---@param ... integer
function for_views.concat(view, separator, ...)
  local items, first, last = slice(view, ...)
  return concat(items, separator, first, last)
end

---@param view any
---@param ... integer
function for_views.unpack(view, ...) return unpack(slice(view, ...)) end

---@param view any
---@param comes_before function?
local function sort_copies(view, comes_before)
  local items, _, last = slice(view)
  sort(items, comes_before)
  for place = 1, last do
    view[place] = items[place]
  end
end

for_views.sort = adapt_sort(sort, sort_copies)

for name, for_view in next, for_views do
  local original = library[name]
  library[name] = original and function(...)
    if type((...)) == "userdata" then return for_view(...) end
    return original(...)
  end
end
if globals.unpack == unpack then globals.unpack = library.unpack end

---A list can only grow at its end, so the items are written from the first one up.
---@param ... any the source, the first and last position, the new first position and the target
library.move = move and function(...)
  if type((...)) ~= "userdata" and type((select(5, ...))) ~= "userdata" then return move(...) end
  for position = 2, 4 do
    local bound = select(position, ...)
    if not tonumber(bound) then
      error("bad argument #" .. position .. " to 'move' (number expected, got " .. type(bound)
        .. ")", 2)
    end
  end
  local source, first, last, to, target = ...
  first, last = tonumber(first), tonumber(last)
  local items = slice(source, first, last)
  target = target or source
  for place = first, last do
    target[to + place - first] = items[place]
  end
  return target
end
