-- The harmless part of the `debug` library. Its levels and tracebacks leave out Overlua's own Lua.

---@type table, table, fun(steps: number)
local globals, natives, charge = ...
local getinfo, traceback = natives.getinfo, natives.traceback

local error, rawget, select, tonumber, type = error, rawget, select, tonumber, type
local strings, coroutines = rawget(globals, "string"), rawget(globals, "coroutine")
if not strings then return {} end
local find, gsub, sub = strings.find, strings.gsub, strings.sub
local running = coroutines and coroutines.running

local MOST_LEVELS = 64
local INFO_STEPS, TRACEBACK_STEPS = 20, 2000
local ALL = natives.is_jit and "Slnu" or "Slnut"
local ALLOWED = "^[" .. ALL .. "]*$"

---Takes the optional thread off the front of the arguments. The running one counts as none.
---@param ... any
---@return thread?
---@return any ...
local function split(...)
  local first = ...
  if type(first) ~= "thread" then return nil, ... end
  return not (running and running() == first) and first or nil, select(2, ...)
end

---@param thread thread?
---@param subject any a function, or a level that counts from the caller of this function
---@param options string
---@return table?
local function ask(thread, subject, options)
  if thread then return (getinfo(thread, subject, options)) end
  return (getinfo(type(subject) == "number" and subject + 1 or subject, options))
end

---The level that the caller of this function must ask for, to get what a script means by `level`.
---@param thread thread?
---@param level number
---@return number
local function locate(thread, level)
  if level < 0 or level > 2 ^ 30 then return -1 end
  -- Between this function and the script are its caller, and the C function that is level 0.
  local at = thread and 0 or 3
  level = level + at
  while at <= level and at < MOST_LEVELS do
    local info = ask(thread, at, "S")
    if not info then break end
    if sub(info.source, 1, 9) == "=[overlua" then level = level + 1 end
    at = at + 1
  end
  charge(INFO_STEPS + level / 4)
  return thread and level or level - 1
end

---@param ... any a thread, which is optional, a function or a level, and the options
---@return table?
local function names_and_lines(...)
  local thread, subject, options = split(...)
  options = options or ALL
  if type(options) ~= "string" or not find(options, ALLOWED) then
    error("bad argument to 'getinfo' (it gives only names and lines, for '" .. ALL .. "')", 3)
  end
  if type(subject) ~= "function" then
    subject = tonumber(subject)
    if not subject or subject % 1 ~= 0 then
      error("bad argument to 'getinfo' (function or level expected)", 3)
    end
    if subject < 0 then error("bad argument to 'getinfo' (level out of range)", 3) end
    subject = locate(thread, subject)
    if subject < 0 then return nil end
  end
  local info = ask(thread, subject, options)
  -- The source of a chunk without a name is its text.
  if info and info.source and not find(info.source, "^[@=]") then
    info.source = "=" .. info.short_src
  end
  return info
end

---@param ... any a thread, a message and a level, which are all optional
---@return any
local function script_traceback(...)
  local thread, message, level = split(...)
  local kind = type(message)
  if kind ~= "nil" and kind ~= "string" and kind ~= "number" then return message end
  level = tonumber(level or thread and 0 or 1)
  if not level or level % 1 ~= 0 then error("bad argument to 'traceback' (level expected)", 3) end
  charge(TRACEBACK_STEPS)
  level = locate(thread, level)
  local text = "\nstack traceback:"
  if level >= 0 then text = thread and traceback(thread, "", level) or traceback("", level) end
  text = gsub(text, "(\n\t%[overlua[^\n]*)\n\t%(%.%.%.tail calls%.%.%.%)", "%1")
  text = gsub(text, "\n\t%[overlua[^\n]*", "")
  text = gsub(text, "\n\t%[C%]: at 0x%x+", "\n\t[C]: ?")
  return message and message .. text or sub(text, 2)
end

local M = {
  getinfo = natives.shield(names_and_lines),
  traceback = natives.shield(script_traceback),
}

if rawget(globals, "debug") == nil then
  local library = { getinfo = M.getinfo, traceback = M.traceback }
  local packages = rawget(globals, "package")
  globals.debug = library
  if packages and packages.loaded then packages.loaded.debug = library end
end

return M
