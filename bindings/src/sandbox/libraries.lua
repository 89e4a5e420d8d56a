-- Replaces the standard functions that could swallow a panic, jump over Rust, load bytecode or
-- bypass the host's output.

---@type table, fun(problem: any), (fun(): boolean, boolean), fun(text: string)?
local globals, resume_panic, get_state, write = ...

local error, select, tostring, concat = error, select, tostring, table.concat

---Whether an error that has been caught must go on to Rust. It raises a panic of `mlua`'s again.
---@param problem any
---@return boolean
local function is_unwinding(problem)
  local must_go_on, is_open = get_state()
  if is_open then resume_panic(problem) end
  return must_go_on
end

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

-- Lua 5.5 lets a coroutine close itself, by a jump that no protected call stops. Rust has a frame
-- in its way only under a call that cannot yield.
local coroutines = globals.coroutine
if _VERSION == "Lua 5.5" and coroutines and coroutines.close then
  local close, running, can_yield = coroutines.close, coroutines.running, coroutines.isyieldable
  coroutines.close = function(...)
    if (select("#", ...) == 0 or ... == running()) and not can_yield() then
      error("cannot close the running coroutine under a call that cannot yield", 2)
    end
    return close(...)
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
