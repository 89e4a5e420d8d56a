-- Asks a module, whose `__index` is a function, which of some names it has functions for.

local pcall, rawget, rawset, type = pcall, rawget, rawset, type

---@param module table
---@param name string
---@return any
local function index(module, name) return module[name] end

---@param module table
---@param name string
---@return function?
local function inherited(module, name)
  if rawget(module, name) ~= nil then return nil end
  -- A strict module fails for a name that it lacks, and another may store its answer.
  local ok, value = pcall(index, module, name)
  rawset(module, name, nil)
  return ok and type(value) == "function" and value or nil
end

---@param module table
---@param names string[]
---@return table<string, function>
return function(module, names)
  local found = {}
  -- A module that has a function for any name at all, as a stub does, inherits none.
  if inherited(module, "a name that no class has") then return found end
  for i = 1, #names do
    found[names[i]] = inherited(module, names[i])
  end
  return found
end
