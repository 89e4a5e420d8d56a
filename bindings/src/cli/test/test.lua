-- The assertions of `overlua.Test`, and starting a case. This runs with the test's own globals.

---@type table, (fun(value: any): string), fun(value: any): boolean
local Test, show, is_object = ...

local error, pairs, pcall, tostring, type = error, pairs, pcall, tostring, type
local find, start_task, to_table = string.find, _G.Task.Start, _G.ToTable

---The table that a value is compared by, unless it is compared as a whole.
---@param value any
---@return table?
local function contents(value)
  if type(value) == "userdata" then
    local ok, plain = pcall(to_table, value)
    if ok and type(plain) == "table" then return plain end
  elseif type(value) == "table" and not is_object(value) then
    return value
  end
end

---@param a any
---@param b any
---@param seen table<any, table<any, boolean>> The pairs under comparison, which ends a cycle.
---@return boolean
local function equal(a, b, seen)
  if a == b then return true end
  local left, right = contents(a), contents(b)
  if not left or not right then return false end
  seen[a] = seen[a] or {}
  if seen[a][b] then return true end
  seen[a][b] = true
  for key, value in pairs(left) do
    if not equal(value, right[key], seen) then return false end
  end
  for key, value in pairs(right) do
    if not equal(left[key], value, seen) then return false end
  end
  return true
end

---@param actual any
---@param expected any
---@param what string?
function Test.Equal(actual, expected, what)
  if equal(actual, expected, {}) then return end
  local subject = what and tostring(what) .. ": " or ""
  error(subject .. "expected " .. show(expected) .. ", got " .. show(actual), 2)
end

---@param body function
---@param text string?
---@return any problem
function Test.Fails(body, text)
  if type(body) ~= "function" then error("Test.Fails: argument 1 must be a function", 2) end
  local ok, problem = pcall(body)
  if ok then error("expected an error, and there was none", 2) end
  if text and not find(tostring(problem), text, 1, true) then
    error("expected an error with " .. show(text) .. ", got: " .. tostring(problem), 2)
  end
  return problem
end

---Runs a case as a task.
---@param body function
---@return fun(): boolean? status Nil while the task waits, and then whether `body` has returned.
return function(body)
  local has_returned = false
  local task = start_task(nil, function()
    body()
    has_returned = true
  end)
  return function()
    if not task:IsActive() then return has_returned end
  end
end
