-- The globals of confined code. Whatever is not set here is read from the host's, as a stand-in.

local tools = ...
---@type table, table, table<string, table>, table
local env, host, libraries, access = tools.env, tools.host, tools.libraries, tools.stand_ins
---@type fun(steps: number), (fun(error: any): boolean), fun(value: any): boolean
local charge, must_stop, is_object = tools.charge, tools.must_stop, tools.is_object
local stand_in, originals, stand_ins = access.stand_in, access.originals, access.stand_ins

local globals = _G
local collectgarbage, error, next, pcall = collectgarbage, error, next, pcall
local load = tools.jit_load or load
local rawget, rawlen, rawset, select, type = rawget, rawlen, rawset, select, type
local getmetatable, setmetatable, xpcall = getmetatable, setmetatable, xpcall
local concat, print = table.concat, env.print

local PRINT_STEPS = 1000

local HARMLESS = {
  "_VERSION", "assert", "error", "ipairs", "pairs", "rawequal", "select", "tonumber", "tostring",
  "type",
}
local WITHHELD = {
  "debug", "dofile", "ffi", "getfenv", "io", "jit", "loadfile", "loadstring", "module", "newproxy",
  "package", "setfenv", "warn",
}

for _, name in next, HARMLESS do
  env[name] = globals[name]
end
for name, library in next, libraries do
  env[name] = library
end
env._G = env

---Passes on the outcome of a protected call, unless it must not be caught.
---@param ok boolean
---@param ... any
---@return boolean ok
---@return any ...
local function settle(ok, ...)
  if not ok and must_stop((...)) then error((...), 0) end
  return ok, ...
end

---@param ... any
function env.pcall(...) return settle(pcall(...)) end

---@param body function
---@param handler function
---@param ... any
function env.xpcall(body, handler, ...)
  if type(handler) ~= "function" then return xpcall(body, handler) end
  ---@param problem any
  local function guarded(problem)
    if must_stop(problem) then return problem end
    return (handler(problem))
  end
  return settle(xpcall(body, guarded, ...))
end

local coroutines = libraries.coroutine
for _, name in next, { "resume", "close" } do
  local original = coroutines[name]
  coroutines[name] = original and function(...) return settle(original(...)) end
end

---@param ... any
---@return any ...
local function pass(...) return ... end

for _, name in next, { "create", "wrap" } do
  local original = coroutines[name]
  ---@param body function
  coroutines[name] = original and function(body)
    if type(body) ~= "function" then return original(body) end
    -- This frame stays on the coroutine's stack, so that all it runs is charged to this scope.
    return original(function(...) return pass(body(...)) end)
  end
end

---@param ... any
function env.print(...)
  charge(PRINT_STEPS)
  print(...)
end

---Only counts. A script that asks for a collection gets one when Lua is ready for it.
---@param option string?
---@return number
function env.collectgarbage(option)
  if option == "count" then return collectgarbage("count") end
  if option == nil or option == "collect" or option == "step" then return 0 end
  error("sandboxed code cannot control the collector", 2)
end

---The chunk's name is fixed, since that says whose code it is.
---@param chunk string|fun(): string?
---@param ... any a name and a mode, which are not used, and an environment
---@return function? chunk
---@return string? problem
function env.load(chunk, ...)
  if type(chunk) == "function" then
    local pieces = {}
    repeat
      local piece = chunk() or ""
      pieces[#pieces + 1] = piece
    until piece == ""
    chunk = concat(pieces)
  end
  if type(chunk) ~= "string" then error("bad argument #1 to 'load' (string expected)", 2) end
  charge(#chunk)
  if select("#", ...) < 3 then return load(chunk, tools.chunk_name, "t", env) end
  return load(chunk, tools.chunk_name, "t", (select(3, ...)))
end

---What `require` falls back on.
---@param name string
---@return table
function env.require(name)
  return libraries[name] or error("module '" .. name .. "' not found", 0)
end

---The metatables that this scope has set, each with what it has asked to set.
---@type table<table, table>
local own = setmetatable({}, { __mode = "k" })
---@type table<table, table>
local likenesses = setmetatable({}, { __mode = "k" })
local string_metatable = { __index = libraries.string }

---@param value any
---@return any
function env.getmetatable(value)
  if type(value) == "string" then return string_metatable end
  return own[getmetatable(value)] or access.getmetatable(value)
end

---A `__gc` that is added later has no effect, since Lua looks for it only here.
---@param value table
---@param metatable table?
---@return table
function env.setmetatable(value, metatable)
  if type(metatable) == "table" then
    local asked = metatable
    if originals[asked] then
      metatable = likenesses[asked] or access.metatable_like(asked)
      likenesses[asked] = metatable
    end
    if rawget(metatable, "__gc") ~= nil then error("sandboxed code cannot use `__gc`", 2) end
    own[metatable] = asked
  end
  return (setmetatable(value, metatable))
end

---@param value table
---@param ... any a key and a value
---@return table
function env.rawset(value, ...)
  if originals[value] or is_object(value) then
    error("sandboxed code cannot `rawset` an object, or a table of the host or another mod", 2)
  end
  return (rawset(value, ...))
end

---@param value table
---@param key any
---@return any
function env.rawget(value, key)
    return (originals[value] and access.rawget or rawget)(value, key)
end

---@param value table
---@param key any
---@return any key
---@return any value
function env.next(value, key) return (originals[value] and access.next or next)(value, key) end

---@param value table|string
---@return integer
function env.rawlen(value) return (rawlen(originals[value] or value)) end

-- A host's global may hold a standard function or library under another name.
local withheld = {}

---@param original any
---@param replacement any
local function replace(original, replacement)
  if type(original) == "function" or type(original) == "table" then
    stand_ins[original] = replacement or false
  end
end

for _, name in next, WITHHELD do
  local original = rawget(globals, name)
  withheld[name] = true
  replace(original, nil)
  for _, member in next, type(original) == "table" and original or {} do
    replace(member, nil)
  end
end
for name, library in next, libraries do
  for key, original in next, rawget(globals, name) or {} do
    replace(original, library[key])
  end
end
for name, replacement in next, env do
  if name ~= "require" then replace(rawget(globals, name), replacement) end
end
replace(rawget(globals, "require"), nil)
if host ~= env then replace(rawget(host, "require"), nil) end
replace(host, env)

setmetatable(env, {
  ---@param name any
  __index = function(_, name)
    if withheld[name] then return nil end
    local value = rawget(host, name)
    if value == nil then value = rawget(globals, name) end
    return stand_in(value)
  end,
})

return stand_in
