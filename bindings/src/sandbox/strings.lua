-- The Lua half of the metered string functions. A native function gives `true` and its results,
-- or `false` and a message. Its offsets count from 0.

---@type table<string, fun(...: any): boolean, ...>
local native = ...
local find, match, gsub_text = native.find, native.match, native.gsub_text
local start_gmatch, next_gmatch = native.start_gmatch, native.next_gmatch
local start_gsub, next_gsub = native.start_gsub, native.next_gsub
local error, type, sub, concat = error, type, string.sub, table.concat

-- A table slot is larger than a short piece of text, so pieces are joined in batches.
local BATCH = 256

local M = {}

---Must be tail-called, so that level 2 is the script.
---@param ok boolean
---@param ... any
---@return any ...
local function finish(ok, ...)
  if ok then return ... end
  error((...), 2)
end

---@param ... any s, pattern, init, plain
---@return any ...
function M.find(...) return finish(find(...)) end

---@param ... any s, pattern, init
---@return any ...
function M.match(...) return finish(match(...)) end

---@param ... any s, pattern, init
---@return fun(): ...
function M.gmatch(...)
  local started, s, pattern, from = start_gmatch(...)
  if not started then error(s, 2) end
  local previous_end

  ---@param ok boolean
  ---@param stop integer|string|nil the end of the match, or the message
  ---@param ... string|integer
  ---@return string|integer ...
  local function advance(ok, stop, ...)
    if not ok then error(stop, 2) end
    if stop then from, previous_end = stop, stop end
    return ...
  end

  return function() return advance(next_gmatch(s, pattern, from, previous_end)) end
end

---Finds the replacement for one match.
---@param replacer function|table
---@param is_table boolean
---@param ok boolean
---@param start integer|string|nil the start of the match, or the message
---@param stop integer?
---@param ... string|integer
---@return integer? start
---@return integer? stop
---@return any replacement
local function replace(replacer, is_table, ok, start, stop, ...)
  if not ok then error(start, 3) end
  if not start then return end
  ---@cast start integer
  if is_table then return start, stop, replacer[(...)] end
  return start, stop, (replacer(...))
end

---@param ... any s, pattern, replacement, n
---@return string
---@return integer count
function M.gsub(...)
  local _, _, replacer = ...
  local is_table = type(replacer) == "table"
  if not is_table and type(replacer) ~= "function" then return finish(gsub_text(...)) end
  local started, s, pattern, most = start_gsub(...)
  if not started then error(s, 2) end

  local batches, pieces, used = {}, {}, 0
  local count, copied, previous_end = 0, 0, nil
  while count < most do
    local start, stop, value =
      replace(replacer, is_table, next_gsub(s, pattern, previous_end, is_table))
    if not start then break end
    ---@cast stop integer
    count, previous_end = count + 1, stop
    if value then
      local kind = type(value)
      if kind ~= "string" and kind ~= "number" then
        error("invalid replacement value (a " .. kind .. ")", 2)
      end
      pieces[used + 1], pieces[used + 2] = sub(s, copied + 1, start), value
      used, copied = used + 2, stop
      if used == BATCH then batches[#batches + 1], used = concat(pieces), 0 end
    end
  end
  pieces[used + 1] = sub(s, copied + 1)
  batches[#batches + 1] = concat(pieces, "", 1, used + 1)
  return concat(batches), count
end

return M
