-- Runs each step in a loop of its own that is hot enough to compile, first with a value that fits
-- and then with all kinds, and gives a line for each outcome.

local steps = ...

local values = {
  0, 1, -1, 127, 128, -129, 255, 256, 0.5, -0.0, 2 ^ 31 - 1, 2 ^ 31, -2 ^ 31 - 1, 2 ^ 32, 2 ^ 52,
  2 ^ 53, 2 ^ 53 + 2, -2 ^ 63, 1e39, 1e200, 1e-320, 1 / 0, -1 / 0, 0 / 0, true, false, "3", {},
}
local WARM = 300

local lines = {}

local function note(...)
  local parts = { ... }
  for index = 1, select("#", ...) do
    local value = parts[index]
    parts[index] = type(value) == "number" and ("%.17g"):format(value) or tostring(value)
  end
  lines[#lines + 1] = table.concat(parts, " ")
end

local LOOP = [[
  local objects, inputs, outcomes = ...
  local function step(o, v) %s end
  local function pack(...) return { n = select("#", ...), ... } end
  for index = 1, #objects do outcomes[index] = pack(pcall(step, objects[index], inputs[index])) end
]]

local function spawn(class) return Spawn(class, { module = "declaring" }) end

for _, step in ipairs(steps) do
  local live = { spawn(Native.Meter), spawn(Native.Meter), spawn(Native.Meter) }
  local dead, other = spawn(Native.Meter), spawn(Native.Gauge)
  dead:Destroy()
  -- It may take the slot of the dead one.
  live[4] = spawn(Native.Meter)
  local good = step:find("lit") or step:find("seen") or step:find("toggle")
  local objects, inputs, outcomes = {}, {}, {}
  local function add(object, input) objects[#objects + 1], inputs[#objects + 1] = object, input end
  for index = 1, WARM do add(live[index % 4 + 1], good ~= nil or index % 7 + 1) end
  for _ = 1, 12 do
    for index = 1, #values + 1 do add(live[index % 4 + 1], values[index]) end
    for _, object in ipairs { dead, other, {}, 5 } do add(object, good ~= nil or 1) end
  end
  assert(load(LOOP:format(step), "=step"))(objects, inputs, outcomes)
  for index, outcome in ipairs(outcomes) do
    for at = 1, outcome.n do
      assert(type(outcome[at]) ~= "cdata")
      if type(outcome[at]) == "table" then outcome[at] = "a table" end
    end
    note(step, index, table.unpack(outcome, 1, outcome.n))
  end
  for _, o in ipairs(live) do
    note(step, o.whole, o.count, o.tiny, o.single, o.lit, o.heard, o.pos, o.frame, o.aim)
    o:Destroy()
  end
end

return lines
