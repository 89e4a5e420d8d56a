-- The globals of confined code. Whatever is not set here is read from the host's, as a stand-in.

local tools = ...
---@type table, table, table<string, table>, table
local env, host, libraries, access = tools.env, tools.host, tools.libraries, tools.stand_ins
---@type fun(steps: number), (fun(error: any): boolean), fun(value: any): boolean
local charge, must_stop, is_object = tools.charge, tools.must_stop, tools.is_object
local standard, stand_in, originals = tools.standard, access.stand_in, access.originals
local front, raw, diverted = standard.front, standard.raw, standard.diverted

local globals = _G
local collectgarbage, error, next, pcall = collectgarbage, error, next, pcall
local load = tools.jit_load or load
local rawequal, rawget, select, type, xpcall = rawequal, raw.rawget, select, type, xpcall
local getmetatable = diverted.getmetatable
local concat, find, print = table.concat, string.find, env.print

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
libraries.debug = { getinfo = tools.debug.getinfo, traceback = tools.debug.traceback }
for name, library in next, libraries do
  env[name] = library
end
env._G = env
env.next, env.rawget, env.rawlen = diverted.next, diverted.rawget, diverted.rawlen

env.package = {
  config = "/\n;\n?\n!\n-\n",
  cpath = "",
  path = tools.path,
  loaded = { _G = env },
  preload = {},
}
env.package.loaded.package = env.package
for name, library in next, libraries do
  env.package.loaded[name] = library
end

---@type overlua.Reader
local reader = {
  replacements = access.new_weak_keys(),
  bind = tools.bind,
  strings = tools.new_string_metatable(libraries.string),
}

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

---@param ... any the body, the handler and the arguments
function env.xpcall(...)
  local body, handler = ...
  if type(handler) ~= "function" then return xpcall(...) end
  ---@param problem any
  local function guarded(problem)
    if must_stop(problem) then return problem end
    return (handler(problem))
  end
  return settle(xpcall(body, guarded, select(3, ...)))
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

---@param read fun(): any
---@return string? text
---@return string? problem
local function read_all(read)
  local pieces = {}
  while true do
    local piece = read()
    if piece == nil or piece == "" then return concat(pieces) end
    if type(piece) ~= "string" and type(piece) ~= "number" then
      return nil, "reader function must return a string"
    end
    pieces[#pieces + 1] = piece
  end
end

---The chunk's name is fixed, since that says whose code it is.
---@param chunk any text, or a function that gives it in pieces
---@param ... any a name, which is not used, a mode and an environment
---@return function? chunk
---@return any problem
function env.load(chunk, ...)
  local kind, _, mode = type(chunk), ...
  if kind == "function" then
    local ok, text, problem = settle(pcall(read_all, chunk))
    if not ok then return nil, text end
    if not text then return nil, problem end
    chunk = text
  elseif kind == "number" then
    chunk = chunk .. ""
  elseif kind ~= "string" then
    error("bad argument #1 to 'load' (function expected, got " .. kind .. ")", 2)
  end
  if type(mode) == "string" and not find(mode, "t", 1, true) then
    return nil, "attempt to load a text chunk (mode is '" .. mode .. "')"
  end
  charge(#chunk)
  if select("#", ...) < 3 then return load(chunk, tools.chunk_name, "t", env) end
  return load(chunk, tools.chunk_name, "t", (select(3, ...)))
end

---The metatables that this scope has set.
---@type table<table, boolean>
local own = access.new_weak_keys()
reader.metatables = own

---@param ... any
---@return any
function env.getmetatable(...)
  if select("#", ...) == 0 then error("bad argument #1 to 'getmetatable' (value expected)", 2) end
  if type((...)) == "string" then return reader.strings end
  local metatable = getmetatable(...)
  if metatable == nil or own[metatable] and not originals[...] then return metatable end
  if own[standard.raw_metatable((...))] then return metatable end
  return (stand_in(metatable, reader))
end

-- A `__gc` that is added later has no effect, since Lua looks for it only here.
env.setmetatable = front(diverted.setmetatable, function(...)
  local value, metatable = ...
  if type(metatable) ~= "table" then return ... end
  if originals[metatable] then
    metatable = access.metatable_like(metatable)
  else
    own[metatable] = true
  end
  if rawget(metatable, "__gc") ~= nil then error("sandboxed code cannot use `__gc`", 3) end
  return value, metatable
end)

env.rawset = front(diverted.rawset, function(...)
  if originals[(...)] or is_object((...)) then
    error("sandboxed code cannot `rawset` an object, or a table of the host or another mod", 3)
  end
  return ...
end)

-- A host's global may hold a standard function or library under another name.
local withheld = {}
local is_replaced = access.is_replaced

---@param original any
---@param replacement any
local function replace(original, replacement)
  if type(original) == "function" or type(original) == "table" then
    reader.replacements[original] = replacement or false
    is_replaced[original] = is_replaced[original] or not rawequal(original, replacement)
  end
end

---@param source table the real globals, or those of the host's confined scripts
local function replace_among(source)
  for _, name in next, WITHHELD do
    local original = rawget(source, name)
    withheld[name] = true
    replace(original, nil)
    for _, member in next, type(original) == "table" and original or {} do
      replace(member, nil)
    end
  end
  for name, library in next, libraries do
    local originals_of = rawget(source, name)
    for key, original in next, type(originals_of) == "table" and originals_of or {} do
      replace(original, library[key])
    end
  end
  for name, replacement in next, env do
    replace(rawget(source, name), replacement)
  end
  replace(rawget(source, "require"), nil)
end

replace_among(globals)
if host ~= globals and host ~= env then replace_among(host) end
for name, original in next, raw do
  replace(original, env[name])
end
replace(host, env)

tools.sources = host == env and { globals } or { host, globals }

---@param name any
---@return any
function tools.inherited(name)
  if withheld[name] then return nil end
  local value = rawget(host, name)
  if value == nil then value = rawget(globals, name) end
  return (stand_in(value, reader))
end

---@param value any
return function(value) return (stand_in(value, reader)) end, reader
