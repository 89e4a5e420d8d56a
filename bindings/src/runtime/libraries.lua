-- Replaces the standard functions that could swallow a panic, load bytecode or bypass the host's
-- output.

---@type table, fun(problem: any): boolean, fun(text: string)?
local globals, is_unwinding, write = ...

local error, select, tostring, concat = error, select, tostring, table.concat

---Passes on the outcome of a protected call, unless it must not be caught.
---@param ok boolean
---@param ... any
---@return boolean ok
---@return any ...
local function settle(ok, ...)
  if not ok and is_unwinding((...)) then error((...), 0) end
  return ok, ...
end

---@param library table?
---@param name string
local function guard(library, name)
  local original = library and library[name]
  if library and original then
    library[name] = function(...) return settle(original(...)) end
  end
end

-- A message handler must not replace a panic with a value of its own.
local pcall, xpcall, type = globals.pcall, globals.xpcall, type
if pcall and xpcall then
  globals.xpcall = function(body, handler, ...)
    if type(handler) ~= "function" then return xpcall(body, handler, ...) end
    return xpcall(body, function(problem)
      local is_plain, panic = pcall(is_unwinding, problem)
      if not is_plain then return panic end
      return handler(problem)
    end, ...)
  end
end

guard(globals, "pcall")
guard(globals, "xpcall")
guard(globals.coroutine, "resume")
guard(globals.coroutine, "close")

-- Lua does not verify bytecode, so loading it could corrupt memory.
local load, loadfile = globals.load, globals.loadfile
if load then
  globals.load = function(chunk, name, _, ...) return load(chunk, name, "t", ...) end
  globals.loadstring = globals.loadstring and globals.load
end
if loadfile then
  globals.loadfile = function(path, _, ...) return loadfile(path, "t", ...) end
  globals.dofile = function(path)
    local chunk, problem = loadfile(path, "t")
    if not chunk then error(problem, 0) end
    return chunk()
  end
end

if write then
  ---@param ... any
  globals.print = function(...)
    local parts = { ... }
    for index = 1, select("#", ...) do
      parts[index] = tostring(parts[index])
    end
    write(concat(parts, "\t"))
  end
end
