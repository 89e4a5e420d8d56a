-- Replaces the standard functions that could swallow a panic, jump over Rust, load bytecode or
-- bypass the host's output.

---@type table, fun(problem: any), (fun(): boolean, boolean), function?, fun(message: string)
local globals, resume_panic, get_state, write, fail = ...

local error, select, tostring, type, concat = error, select, tostring, type, table.concat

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

---Raises Lua's error for a wrong argument, at the script's line and not at one of this file.
---@param name string
---@param position integer
---@param expected string
---@param ... any the arguments
local function refuse(name, position, expected, ...)
  local got = select("#", ...) < position and "no value" or type((select(position, ...)))
  fail("bad argument #" .. position .. " to '" .. name .. "' (" .. expected .. " expected, got "
    .. got .. ")")
end

---@param library table?
---@param name string
---@param check fun(...: any)
local function guard(library, name, check)
  local original = library and library[name]
  if library and original then
    library[name] = function(...)
      if type((...)) ~= "function" or name ~= "pcall" then check(...) end
      return settle(original(...))
    end
  end
end

-- A message handler must not replace a panic with a value of its own.
local pcall, xpcall = globals.pcall, globals.xpcall
if pcall and xpcall then
  globals.xpcall = function(body, handler, ...)
    return xpcall(body, function(problem)
      -- Only a userdata can be a panic. Asking takes C calls, for which there may be no room.
      if type(problem) == "userdata" then
        local is_plain, panic = pcall(is_unwinding, problem)
        if not is_plain then return panic end
      end
      return handler(problem)
    end, ...)
  end
end

-- Lua 5.5 lets a coroutine close itself, by a jump that no protected call stops. Rust has a frame
-- in its way only under a call that cannot yield.
local coroutines, closes_itself = globals.coroutine, _VERSION == "Lua 5.5"
if closes_itself and coroutines and coroutines.close then
  local close, running, can_yield = coroutines.close, coroutines.running, coroutines.isyieldable
  coroutines.close = function(...)
    if (select("#", ...) == 0 or ... == running()) and not can_yield() then
      if select(2, running()) then fail("cannot close main thread") end
      fail("cannot close the running coroutine under a call that cannot yield")
    end
    return close(...)
  end
end

local status = coroutines and coroutines.status

guard(globals, "pcall", function(...)
  if select("#", ...) == 0 then fail("bad argument #1 to 'pcall' (value expected)") end
end)
guard(globals, "xpcall", function(...)
  if select("#", ...) < 2 or type((select(2, ...))) ~= "function" then
    refuse("xpcall", 2, "function", ...)
  end
end)
guard(coroutines, "resume", function(...)
  if type((...)) ~= "thread" then refuse("resume", 1, "thread", ...) end
end)
guard(coroutines, "close", function(...)
  if closes_itself and select("#", ...) == 0 then return end
  if type((...)) ~= "thread" then refuse("close", 1, "thread", ...) end
  local now = status((...))
  if now == "normal" or now == "running" and not closes_itself then
    fail("cannot close a " .. now .. " coroutine")
  end
end)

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
