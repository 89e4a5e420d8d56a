-- What the debugger does to values that may run their metamethods.

local driver = {}

---@param container any
---@param key any
---@return any
function driver.get(container, key) return container[key] end

---@param container any
---@param key any
---@param value any
function driver.set(container, key, value) container[key] = value end

---@param describe function The value's `__tostring`.
---@param value any
---@return any
function driver.text(describe, value) return describe(value) end

---The first keys and values of a container, in turn, and how many entries those are.
---@param container any
---@param iterate function Its `__pairs`.
---@param most integer
---@return any[]
---@return integer
function driver.entries(container, iterate, most)
  local all, count = {}, 0
  for key, value in iterate(container) do
    all[2 * count + 1], all[2 * count + 2], count = key, value, count + 1
    if count == most then break end
  end
  return all, count
end

---The metatable of an environment in which a frame's variables come before the globals.
---@param globals table
---@param read fun(name: any): boolean?, any
---@param write fun(name: any, value: any): boolean?
---@return table
function driver.environment(globals, read, write)
  return {
    __index = function(_, name)
      local is_variable, value = read(name)
      if is_variable then return value end
      return globals[name]
    end,
    __newindex = function(_, name, value)
      if not write(name, value) then globals[name] = value end
    end,
  }
end

return driver
