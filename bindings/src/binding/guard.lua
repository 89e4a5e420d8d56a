-- Wrappers around the overrides of a scope whose failures the call survives. They stay in Lua, so
-- that calls may yield. A stop is never raised in this file, so every loop here must end.

---The standard functions come from before they are wrapped, so `xpcall` catches stops too.
---@type table, function
local globals, note_trace = ...

local error, next, rawequal, select = globals.error, globals.next, globals.rawequal, globals.select
local type, xpcall = globals.type, globals.xpcall
local unpack = globals.unpack or globals.table.unpack
local running = globals.coroutine and globals.coroutine.running or function() end
local status = globals.coroutine and globals.coroutine.status

---@class overlua.Packed
---@field n integer
---@field [integer] any

---One running call of a guarded override. Its list holds the arguments.
---@class overlua.Record: overlua.Packed
---@field guard overlua.Guard
---@field outer overlua.Record? The guarded call around it, on the same coroutine.
---@field saved overlua.Packed? Copies of the `&mut` values that the caller is to end up with.
---@field has_called boolean? Whether a call of `Super` or `Overridden` may have run a body.
---@field results overlua.Packed? What the last such call has returned.
---@field failure userdata? Or else its error, as Rust has it.
---@field raised any That error as the script has got it.

---What Rust provides for one override. `guard.rs` describes each function.
---@class overlua.Guard
---@field key string The same for all overrides of one name in one scope.
---@field has_receiver boolean
---@field below function
---@field judge fun(record: overlua.Record, is_nested: boolean, ok: boolean, ...: any): boolean
---@field explain fun(arguments: overlua.Packed, problem: any): userdata?, boolean?
---@field raise fun(failure: userdata?)
---@field is_stopped fun(): boolean
---@field save (fun(arguments: overlua.Packed): ...: any)?
---@field restore (fun(arguments: overlua.Packed, saved: overlua.Packed))?

---The innermost record of each coroutine.
---@type table<any, overlua.Record>
local records = globals.setmetatable({}, { __mode = "k" })
local MAIN = {}

---@param ... any
---@return overlua.Packed
local function pack(...) return { n = select("#", ...), ... } end

---The nearest of `record` and those around it that is a call of this function on this object.
---@param record overlua.Record?
---@param key string
---@param object any
---@return overlua.Record?
local function find(record, key, object)
  while record do
    local guard = record.guard
    if guard.key == key and (not guard.has_receiver or rawequal(record[1], object)) then break end
    record = record.outer
  end
  return record
end

---Makes a test that passes most results that fit, and no others.
---@param kind string? The Lua type of the one result, or "none" if there is no result.
---@param least number? The bounds of a number.
---@param most number?
---@param is_whole boolean?
---@return fun(result: any): boolean
local function quick_test(kind, least, most, is_whole)
  if kind == "none" then return function() return true end end
  if kind ~= "number" then return function(result) return type(result) == kind end end
  return function(result)
    return type(result) == "number" and result >= least and result <= most
      and (not is_whole or result % 1 == 0)
  end
end

---@param body function
---@param guard overlua.Guard
---@param fits fun(result: any): boolean
---@return function
local function guarded(body, guard, fits)
  ---Whether the last call has failed, so that a limit may have stopped the mod.
  local has_failed = false

  ---@param record overlua.Record
  ---@param thread any
  ---@param ok boolean
  ---@param ... any
  ---@return any ...
  local function finish(record, thread, ok, ...)
    records[thread] = record.outer
    if ok and fits((...)) then return ... end
    if not ok and record.failure and rawequal((...), record.raised) then
      guard.raise(record.failure)
    end
    local is_nested = not ok and find(record.outer, guard.key, record[1]) ~= nil
    if guard.judge(record, is_nested, ok, ...) then return ... end
    has_failed = true
    if record.saved and guard.restore then guard.restore(record, record.saved) end
    local results = record.results
    if results then return unpack(results, 1, results.n) end
    if record.has_called then guard.raise(record.failure) end
    return guard.below(unpack(record, 1, record.n))
  end

  return function(...)
    if has_failed then
      if guard.is_stopped() then return guard.below(...) end
      has_failed = false
    end
    local thread = running() or MAIN
    ---@type overlua.Record
    local record = { guard = guard, outer = records[thread], n = select("#", ...), ... }
    if guard.save then record.saved = pack(guard.save(record)) end
    records[thread] = record
    return finish(record, thread, xpcall(body, note_trace, ...))
  end
end

---Notes the outcome of a call of `Super` or `Overridden`, and passes it on.
---@param record overlua.Record
---@param had_called boolean?
---@param arguments overlua.Packed
---@param ok boolean
---@param ... any
---@return any ...
local function note(record, had_called, arguments, ok, ...)
  local guard = record.guard
  if ok then
    record.results, record.failure = pack(...), nil
  else
    local failure, is_refused = guard.explain(arguments, (...))
    if is_refused then record.has_called = had_called end
    if not failure then error((...), 0) end
    record.results, record.failure, record.raised = nil, failure, ...
  end
  if guard.save then record.saved = pack(guard.save(arguments)) end
  if not ok then error((...), 0) end
  return ...
end

---Wraps one function of a `Super` or an `Overridden`.
---@param target function
---@param key string
---@return function
local function recording(target, key)
  return function(...)
    local record = find(records[running() or MAIN], key, (...))
    if not record then
      -- The override may have resumed this coroutine.
      for thread, innermost in next, records do
        if thread == MAIN or status(thread) == "normal" then
          record = record or find(innermost, key, (...))
        end
      end
      if not record then return target(...) end
    end
    local had_called, arguments = record.has_called, pack(...)
    record.has_called = true
    return note(record, had_called, arguments, xpcall(target, note_trace, ...))
  end
end

---Wraps an override that is not guarded, for the layer above it to call.
---@param body function
---@param inspect fun(object: any, ...: any) Notes results that do not fit.
---@param fits fun(result: any): boolean
---@return function
local function inspected(body, inspect, fits)
  ---@param object any
  ---@param ... any
  ---@return any ...
  local function check(object, ...)
    if not fits((...)) then inspect(object, ...) end
    return ...
  end
  return function(...) return check((...), body(...)) end
end

return { quick_test = quick_test, guarded = guarded, recording = recording, inspected = inspected }
