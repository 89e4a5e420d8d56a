-- `pairs` and `table.move` on views, and the methods of lists that cross as plain tables.

---@type fun(view: userdata): any[]?
local keys_of = ...

local error, type, tostring = error, type, tostring

---Visits the keys that the view had at the start and still has, so the loop may change it.
---@param view any
---@return fun(): any, any
local function pairs_of(view)
  local keys, place = keys_of(view), 0
  return function()
    while place < #(keys or view) do
      place = place + 1
      local key = place
      if keys then key = keys[place] end
      local value = view[key]
      if value ~= nil then return key, value end
    end
  end
end

---Lua moves overlapping items from the last one down, but a list can only grow at its end.
---@param move function
---@return function
local function adapt_move(move)
  return function(view, first, last, to, target)
    return move(move(view, first, last, 1, {}), 1, last - first + 1, to, target or view)
  end
end

---@param method string
---@param list any
---@param place any
---@param spare integer How far past the end the place may lie.
local function check(method, list, place, spare)
  if type(list) ~= "table" then
    local fix = "call it with a colon, as in `list:" .. method .. "(…)`"
    error(method .. ": `self` must be a list; " .. fix, 3)
  end
  local last = #list + spare
  if type(place) ~= "number" or place % 1 ~= 0 or place < 1 or place > last then
    error(method .. ": the position must be from 1 to " .. last .. ", got " .. tostring(place), 3)
  end
end

local List = {}

---@param self any[]
---@param item any
function List:Add(item)
  check("Add", self, 1, 1)
  self[#self + 1] = item
end

---@param self any[]
---@param place integer
---@param item any
function List:Insert(place, item)
  check("Insert", self, place, 1)
  for index = #self, place, -1 do
    self[index + 1] = self[index]
  end
  self[place] = item
end

---@param self any[]
---@param place integer
---@return any item
function List:Remove(place)
  check("Remove", self, place, 0)
  local item = self[place]
  for index = place, #self do
    self[index] = self[index + 1]
  end
  return item
end

---@param self any[]
---@param item any
---@return integer? place
function List:Find(item)
  check("Find", self, 1, 1)
  for index = 1, #self do
    if self[index] == item then return index end
  end
  return nil
end

---@param self any[]
function List:Clear()
  check("Clear", self, 1, 1)
  for index = #self, 1, -1 do
    self[index] = nil
  end
end

return pairs_of, adapt_move, { __index = List, __metatable = false }
