-- The iterator of `overlua.Query`. It looks at each entity in its turn, so the loop may change any.

---The components from `index` on, or nothing if the entity lacks one.
---@param entity table
---@param names string[]
---@param index integer
---@return any ...
local function components(entity, names, index)
  local name = names[index]
  if name then return entity[name], components(entity, names, index + 1) end
end

---@param entity table
---@param names string[]
---@return boolean
local function has_rest(entity, names)
  for index = 3, #names do
    if entity[names[index]] == nil then return false end
  end
  return true
end

---@param entities table[]
---@param names string[]
---@return function
return function(entities, names)
  local first, second, third = names[1], names[2], names[3]
  local is_valid, place = entities[1] and entities[1].IsValid, 0
  return function()
    while true do
      place = place + 1
      local entity = entities[place]
      if entity == nil then return nil end
      if is_valid(entity) then
        local a, b = entity[first], second and entity[second]
        if a ~= nil and (b ~= nil or not second) then
          if not third then return entity, a, b end
          if has_rest(entity, names) then return entity, a, b, components(entity, names, 3) end
        end
      end
    end
  end
end
