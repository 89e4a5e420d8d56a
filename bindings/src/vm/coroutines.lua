-- Keeps every coroutine within reach of the limits, which may come into force at any time.

---Nil if the state has no coroutines, and then unused.
---@type table
local library = (...).coroutine

local error, next, pcall, type = error, next, pcall, type
local running, status = library and library.running, library and library.status

-- As many steps as a new coroutine can run before its first sample.
local UNSEEN_STEPS = 1000

---These are nil until there are limits.
---@type fun(thread: thread)?, fun(steps: number)?, (fun(thread: thread): boolean)?
local watch, charge, is_unhooked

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
        -- `wrap` closes the variables at an error, which after a stop would be with no hook.
        if name == "wrap" then return finish(pcall(body, ...)) end
      else
        unwatched[running()] = true
      end
      return body(...)
    end)
  end
end

local close = library and library.close
if close then
  ---Nothing could interrupt the `__close` of a coroutine that a stop has killed, so none runs.
  ---@param ... any
  library.close = function(...)
    if is_unhooked and is_unhooked((...)) and status((...)) == "dead" then
      return false, "the script has passed a limit"
    end
    return close(...)
  end
end

---Puts the limits in force.
---@param watch_thread fun(thread: thread)
---@param charge_steps fun(steps: number)
---@param has_no_hook fun(thread: thread): boolean
return function(watch_thread, charge_steps, has_no_hook)
  watch, charge, is_unhooked = watch_thread, charge_steps, has_no_hook
  for thread in next, unwatched do
    watch_thread(thread)
    unwatched[thread] = nil
  end
end
