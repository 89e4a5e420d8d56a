-- `next` on views, in the order of `pairs`.
--
-- A map has no cheap way from one key to the next, so a traversal keeps the keys it began with.

---The second is there in the deterministic mode, where a traversal must not outlast a save.
---@type (fun(view: userdata): any[]?), (fun(): integer)?
local keys_of, call_number = ...

local error, rawequal, setmetatable, type = error, rawequal, setmetatable, type

-- How many unfinished traversals of one view are remembered. Any other has to search for its key.
local MOST_WALKS = 4
local WEAK_KEYS = { __mode = "k" }

---For each view its traversals, the latest first.
---@type table<userdata, { keys: any[], place: integer }[]>
local walks_of = setmetatable({}, WEAK_KEYS)
local walks_call = 0

---Takes out the traversal that has stopped at `key`.
---@param walks { keys: any[], place: integer }[]
---@param key any
---@return { keys: any[], place: integer }?
local function take(walks, key)
  for index = 1, #walks do
    local walk = walks[index]
    if rawequal(walk.keys[walk.place], key) then
      for later = index, #walks do
        walks[later] = walks[later + 1]
      end
      return walk
    end
  end
end

---@param keys any[]
---@param key any
---@return integer
local function place_of(keys, key)
  if key == nil then return 0 end
  for place = 1, #keys do
    if keys[place] == key then return place end
  end
  error("invalid key to 'next': the view does not have it; use `pairs`", 0)
end

---@param view any
---@param key any
---@return any key
---@return any value
return function(view, key)
  if call_number and call_number() ~= walks_call then
    walks_of, walks_call = setmetatable({}, WEAK_KEYS), call_number()
  end
  local walks = walks_of[view]
  local walk = walks and key ~= nil and take(walks, key)
  local keys = walk and walk.keys or keys_of(view)
  if not keys then
    if key ~= nil and (type(key) ~= "number" or key % 1 ~= 0 or key < 1) then
      error("invalid key to 'next': a list has only positions", 0)
    end
    for place = (key or 0) + 1, #view do
      local item = view[place]
      if item ~= nil then return place, item end
    end
    return nil
  end
  walk = walk or { keys = keys, place = place_of(keys, key) }
  for place = walk.place + 1, #keys do
    local value = view[keys[place]]
    if value ~= nil then
      walks = walks or {}
      -- Another traversal at the same key is older, and may lack keys.
      take(walks, keys[place])
      for index = #walks < MOST_WALKS and #walks or MOST_WALKS - 1, 1, -1 do
        walks[index + 1] = walks[index]
      end
      walks_of[view], walks[1], walk.place = walks, walk, place
      return keys[place], value
    end
  end
  return nil
end
