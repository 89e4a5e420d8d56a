-- `table.sort` on a view. Lua's own would copy items over each other, which cuts their views loose.
-- This sorts their positions, so the list changes once, and not at all if a comparison fails.

---@type (fun(view: any): boolean), fun(view: any, order: integer[])
local is_list, rearrange = ...

local type = type

---@param sort function Lua's own.
---@param general function Sorts a view that is not a list.
---@param view any
---@param less (fun(a: any, b: any): boolean)?
local function sort_view(sort, general, view, less)
  if not is_list(view) or less ~= nil and type(less) ~= "function" then
    general(view, less)
    return
  end
  local items, order = {}, {}
  for place = 1, #view do
    items[place], order[place] = view[place], place
  end
  if #order < 2 then return end
  if less then
    sort(order, function(a, b) return (less(items[a], items[b])) end)
  else
    sort(order, function(a, b) return items[a] < items[b] end)
  end
  rearrange(view, order)
end

---@param sort function
---@param general function
---@return function
return function(sort, general)
  return function(view, less) sort_view(sort, general, view, less) end
end
