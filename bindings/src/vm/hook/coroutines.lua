-- Keeps every coroutine within reach of the debug hook, which may be needed at any time.

---Nil if the state has no coroutines, and then unused.
---@type table
local library = (...).coroutine

local error, next, pcall, type = error, next, pcall, type
local running, status = library and library.running, library and library.status

-- As many steps as a new coroutine can run before its first sample.
local UNSEEN_STEPS = 1000

---Nil while the hook is not needed.
---@type fun(thread: thread, is_new: boolean?)?
local watch

---These are nil until there are limits.
---@type fun(steps: number)?, (fun(thread: thread): boolean)?
local charge, is_unhooked

---@type table<thread, boolean>
local threads = setmetatable({}, { __mode = "k" })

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
      threads[running()] = true
      if watch then watch(running(), true) end
      -- `wrap` closes the variables at an error, which after a stop would be with no hook.
      if charge and name == "wrap" then return finish(pcall(body, ...)) end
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

---Updates the hook of every coroutine. With `charge_steps`, it puts the limits in force.
---@param watch_thread fun(thread: thread, is_new: boolean?)
---@param is_needed boolean
---@param charge_steps fun(steps: number)?
---@param has_no_hook fun(thread: thread): boolean
return function(watch_thread, is_needed, charge_steps, has_no_hook)
  watch = is_needed and watch_thread or nil
  charge, is_unhooked = charge_steps, charge_steps and has_no_hook
  for thread in next, threads do
    watch_thread(thread)
  end
end
