-- The parts of tasks that resume and yield, which Rust frames cannot do. Scripts can get hold of a
-- task's coroutine, so nothing here trusts its status or who has resumed it.

---@type table, fun(problem: any): any, fun(): boolean
local globals, note_trace, is_woken = ...

local coroutine = globals.coroutine or {}
local create, resume, yield = coroutine.create, coroutine.resume, coroutine.yield
local status, close, xpcall = coroutine.status, coroutine.close, globals.xpcall

local driver = {}

---@param body function
---@param ... any
---@return boolean ok
---@return any problem
local function run(body, ...)
  local ok, problem = xpcall(body, note_trace, ...)
  return ok, problem
end

---Makes a coroutine, whose first resume takes the body and its arguments.
---@return thread?
function driver.create()
  if create and xpcall then return create(run) end
end

---@param thread thread
---@param ... any
---@return boolean finished
---@return boolean? ok
---@return any problem
function driver.step(thread, ...)
  local before = status(thread)
  if before ~= "suspended" then return before == "dead", true end
  local resumed, ok, problem = resume(thread, ...)
  if not resumed then return true, false, ok end
  if status(thread) ~= "dead" then return false, true end
  return true, ok, problem
end

---Closes the to-be-closed variables, unless the coroutine is running.
---@param thread thread
---@return boolean finished
---@return boolean? ok
---@return any problem
function driver.close(thread)
  local before = status(thread)
  if before == "running" or before == "normal" then return false, true end
  if not close then return true, true end
  return true, close(thread)
end

---Yields until the task is woken, and returns what it is woken with.
---@param ... any
---@return any ...
local function await(...)
  if is_woken() then return ... end
  return await(yield())
end

---@param suspends boolean
---@param ... any
---@return any ...
local function proceed(suspends, ...)
  if suspends then return await(yield()) end
  return ...
end

---Makes a function that suspends its task, if `begin` says so with its first result.
---@param begin fun(...: any): boolean, ...
---@return function
function driver.suspending(begin)
  return function(...) return proceed(begin(...)) end
end

return driver
