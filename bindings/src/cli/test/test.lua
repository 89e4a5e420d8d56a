-- The assertions of `overlua.Test`, and starting a case. This runs with the test's own globals.

---@type table, (fun(value: any): string), fun(value: any): boolean
local Test, show, is_object = ...

local error, pairs, pcall, tostring, type = error, pairs, pcall, tostring, type
local getmetatable, rawget = getmetatable, rawget
local find, gsub, start_task, to_table = string.find, string.gsub, _G.Task.Start, _G.ToTable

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

---@param value any
---@return function? own The `__eq` of a table.
local function own_equality(value)
  local metatable = type(value) == "table" and getmetatable(value)
  return type(metatable) == "table" and rawget(metatable, "__eq") or nil
end

---@class overlua.test.Difference
---@field path string The keys that lead to it.
---@field actual any
---@field expected any

---@param key any
---@param found overlua.test.Difference
---@return overlua.test.Difference
local function below(key, found)
  found.path = "[" .. show(key) .. "]" .. found.path
  return found
end

---@param a any
---@param b any
---@param seen table<any, table<any, boolean>> The pairs under comparison, which ends a cycle.
---@return overlua.test.Difference?
local function difference(a, b, seen)
  if a == b then return nil end
  local left, right = contents(a), contents(b)
  if not left or not right or (own_equality(a) and own_equality(a) == own_equality(b)) then
    return { path = "", actual = a, expected = b }
  end
  seen[a] = seen[a] or {}
  if seen[a][b] then return nil end
  seen[a][b] = true
  for key, value in pairs(left) do
    local found = difference(value, right[key], seen)
    if found then return below(key, found) end
  end
  for key, value in pairs(right) do
    local found = difference(left[key], value, seen)
    if found then return below(key, found) end
  end
end

---@param actual any
---@param expected any
---@param what string?
function Test.Equal(actual, expected, what)
  local found = difference(actual, expected, {})
  if not found then return end
  local subject = what and tostring(what) .. ": " or ""
  local wanted, got = show(expected), show(actual)
  -- A long or deep value is shown only in part.
  if wanted == got and found.path ~= "" then
    subject = subject .. "at " .. found.path .. ": "
    wanted, got = show(found.expected), show(found.actual)
  end
  error(subject .. "expected " .. wanted .. ", got " .. got, 2)
end

---@param body function
---@param text string?
---@return any problem
function Test.Fails(body, text)
  if type(body) ~= "function" then error("Test.Fails: argument 1 must be a function", 2) end
  if text ~= nil and type(text) ~= "string" then
    error("Test.Fails: argument 2 must be a string", 2)
  end
  local ok, problem = pcall(body)
  if ok then error("expected an error, and there was none", 2) end
  if not text then return problem end
  -- Otherwise any error in `poison_test.lua` would have the text "poison". A text may name a place.
  local message = tostring(problem)
  if not find(text, ".lua", 1, true) then message = gsub(message, "[^%s(]+%.lua:%d+", "") end
  if not find(message, text, 1, true) then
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
