-- Keeps every coroutine within reach of the limits, which may come into force at any time.

---Nil if the state has no coroutines, and then unused.
---@type table
local library = (...).coroutine

local error, next, pcall, type = error, next, pcall, type
local running = library and library.running

-- As many steps as a new coroutine can run before its first sample.
local UNSEEN_STEPS = 1000

---Both are nil until there are limits.
---@type fun(thread: thread)?, fun(steps: number)?
local watch, charge

---@type table<thread, boolean>
local unwatched = setmetatable({}, { __mode = "k" })

---@param ok boolean
---@param ... any
---@return any ...
local function finish(ok, ...)
  if not ok then error((...), 0) end
  return ...
end

for _, name in next, library and { "create", "wrap" } or {} do
  local original = library[name]
  ---@param body function
  library[name] = function(body)
    if type(body) ~= "function" then
      error("bad argument #1 to '" .. name .. "' (function expected, got " .. type(body) .. ")", 2)
    end
    if charge then charge(UNSEEN_STEPS) end
    return original(function(...)
      if watch then
        watch((running()))
        -- A coroutine that a stop had killed would close its variables with no hook.
        return finish(pcall(body, ...))
      end
      unwatched[running()] = true
      return body(...)
    end)
  end
end

---Puts the limits in force.
---@param watch_thread fun(thread: thread)
---@param charge_steps fun(steps: number)
return function(watch_thread, charge_steps)
  watch, charge = watch_thread, charge_steps
  for thread in next, unwatched do
    watch_thread(thread)
    unwatched[thread] = nil
  end
end
