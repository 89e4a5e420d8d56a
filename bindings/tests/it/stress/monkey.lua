-- Does random things to every value that it can reach, and keeps what comes back.

local seed, foreign, shared = ...
local unpack = table.unpack or rawget(_G, "unpack")

local function random(count)
  seed = seed * 48271 % 2147483647
  return seed % count + 1
end

local names = {}
for name in ([[
  health name target trail armor take_damage attack heal bounty pos order bag numbers corners places
  marks friends on_hit pick carry ring shrink ask x y to at parts Variant Rest Walk Chase
  AddLayer Cast Data Destroy FindChild GetChildren GetClass GetId GetName GetParent GetTag IfAlive
  Initialize IsA IsChildOf IsValid Overridden QueueDestroy SetParent State Super Restore
  Add Insert Remove Find Clear Contains Broadcast IsBound Bind Unbind Execute HasSuper
  Start Wait WaitFor Pause Resume Cancel Actor Goblin Zoo Point Item Order kind message
  module args properties parent lifetime tag duration iterations callback owner clock data
  Fed feed fed load fetch deliver stroll Crate Cart new shared count labels pour worth mint apply
  gate admit toll traceback upper
  managed counted layer plain __index __newindex __call __len
  centre consult __pairs
  Mod Read OnStart OnUnload Migrate settings version
  Beast GetObjects GetSubclasses Event blood prey trophies lairs mood on_bite ward sneak
  extends defaults type default doc alias transient integer declaring
]]):gmatch("%S+") do
  names[#names + 1] = name
end

local constants = {
  0, 1, 2, 3, -1, 0.5, 255, 256, 2 ^ 31, 2 ^ 53, -2 ^ 63, 1 / 0, 0 / 0,
  true, false, "", "\255\0", foreign,
  Native, Native.Zoo, Native.Goblin, Spawn, IsValid, Class, require, Timer, Task, Copy, ToTable,
  Native.Fed, Native.Crate, Native.Cart, Native.worth, Native.mint, Native.apply, shared,
  Native.gate, require("overlua").Fail,
  require("overlua").Share, debug.traceback, debug.getinfo, rawget, getmetatable, error,
  Timer.Start, Task.Start, Task.Wait, Task.WaitFor, require "layer",
}
constants[#constants + 1] = constants[#constants].Super
constants[#constants + 1] = require("overlua").Mod
constants[#constants + 1] = require("overlua").Event
local POOL, pool = 40, {}
local depth, steps, calls, zoos, resumed = 0, 0, 0, 0, 0
local act

local function keep(_, ...)
  for index = 1, math.min(select("#", ...), 3) do
    local value = select(index, ...)
    local kind = type(value)
    if kind == "table" or kind == "userdata" or kind == "function" or kind == "thread" then
      pool[random(POOL)] = value
    end
  end
end

local function callback(...)
  keep(true, ...)
  if depth < 4 then act() end
  return pool[random(POOL)]
end

local function name() return names[random(#names)] end

local function any()
  local choice = random(12)
  if choice <= 5 then return pool[random(POOL)] end
  if choice <= 7 then return constants[random(#constants)] end
  if choice == 8 then return random(3) end
  if choice == 9 then return name() end
  if choice == 10 then return callback end
  if choice == 11 then return { x = any(), y = 1, [name()] = any(), any() } end
end

local function arguments() return unpack({ any(), any(), any() }, 1, random(4) - 1) end

local function zoo()
  local object = Spawn(random(2) == 1 and Native.Zoo or "Beast", {
    module = random(2) == 1 and "layer" or nil,
    lifetime = ({ "owned", "managed", "counted" })[random(3)],
  })
  keep(true, object, object:AddLayer("plain"))
  local item = { name = "item", at = { x = 1, y = 2 }, parts = {} }
  object.bag, object.numbers = { item, item, item }, { 3, 1, 2 }
  object.places = { a = item.at, b = item.at }
  object.order = { Variant = "Walk", to = item.at }
  object.on_hit:Add(object, callback)
  keep(true, object.bag, object.bag[random(3)], object[name()])
  if object.trophies then
    object.trophies, object.lairs, object.prey = object.bag, { [object] = { item.at } }, object
    object.on_bite:Add(object, callback)
    keep(true, object:GetClass(), object.trophies[random(3)], object.lairs, object.lairs[object])
    keep(true, object.trophies, object.on_bite, object.mood)
  end
  object.fed, object.load = object, Native.Cart()
  keep(true, object.load, Native.Crate.shared(), Native.mint())
  zoos = zoos + 1
  keep(true, Task.Start(object, function()
    callback(object[random(2) == 1 and "fetch" or "stroll"](object))
    resumed = resumed + 1
  end))
  return object.places.a, object.order.to, object.on_hit
end

-- Most names fit no given value, so each value gets many tries.
local function often(attempt)
  local value = any()
  for _ = 1, 20 do
    calls = calls + 1
    keep(pcall(attempt, value))
  end
end

local actions = {
  zoo,
  function() return any()[any()] end,
  function() often(function(value) return value[name()] end) end,
  function() any()[any()] = any() end,
  function() any()[name()] = any() end,
  function() return any()(arguments()) end,
  function() often(function(value) return value[name()](value, arguments()) end) end,
  function() often(function(value) return value[name()](arguments()) end) end,
  function() return tostring(any()), #any() end,
  function() return any() == any(), any() + any() end,
  function() return any() .. any() end,
  function() return any() <= any(), -any() end,
  function() return next(any(), any()) end,
  function() package.loaded[name()] = any() end,
  function()
    local count = 0
    for key, item in pairs(any()) do
      count = count + 1
      if count > 5 then break end
      callback(key, item)
    end
  end,
  function()
    local change = ({ table.insert, table.remove, table.sort, next })[random(4)]
    return change(pool[random(POOL)], random(2) == 1 and callback or random(3))
  end,
  function() return rawset(any(), name(), any()) end,
  function() return setmetatable({}, { __metatable = getmetatable(any()), __index = callback }) end,
  function() return setmetatable(any(), any()) end,
  function()
    local held = any()
    setmetatable({}, { __gc = function() pcall(callback, held) end })
  end,
  function() collectgarbage(random(20) == 1 and "collect" or "step") end,
  function()
    local thread = coroutine.create(callback)
    return thread, coroutine.resume(thread, arguments())
  end,
  function() if depth > 1 then return coroutine.yield(arguments()) end end,
  function() return (random(4) > 1 and coroutine.resume or coroutine.close)(any(), arguments()) end,
  function() return (coroutine.running()) end,
  function() return select(2, pcall(Native.apply, error, any())) end,
  function() if depth > 1 and coroutine.close then return coroutine.close() end end,
  function()
    return Task.Start(any(), function() callback(Task.Wait(0)) callback(Task.WaitFor(any())) end)
  end,
  function()
    return Task.Start(any(), function()
      often(function(value) return value[name()](value, arguments()) end)
    end)
  end,
  function() return Native.apply(callback, arguments()) end,
  function()
    local event = require("overlua").Event()
    event:Add(random(2) == 1 and any() or nil, callback)
    event:Broadcast(arguments())
    return event
  end,
  function()
    local types = { "integer", "Beast?", "Item[]", "table<Order, Point>", "Event<Zoo>", name() }
    local property = { type = types[random(#types)] }
    property[random(3) == 1 and name() or "default"] = any()
    local options = { properties = { [name()] = property } }
    if random(3) == 1 then options[name()] = any() end
    rawset(_G, "options", options)
    return Spawn("Beast", { module = "declaring", properties = { [name()] = any() } })
  end,
  function()
    return Timer.Start { duration = 0.01, iterations = 2, callback = callback, owner = any() }
  end,
}

-- On LuaJIT, loops that are hot enough to compile, and whose value changes on the way.
if rawget(_G, "jit") then
  actions[#actions + 1] = function()
    local value, key, input = pool[random(POOL)], ({ "health", "x", "pos", "blood" })[random(4)], 1
    for round = 1, 80 do
      if round > 70 then value, input = any(), any() end
      pcall(function() value[key] = input end)
      keep(pcall(function() return value[key], value:heal(input), value:feed(input) end))
    end
  end
end

-- A yield or a finalizer can leave the depth wrong, so the steps bound a round too.
function act()
  if steps <= 0 then return end
  local outer = depth
  depth, steps, calls = depth + 1, steps - 1, calls + 1
  keep(pcall(actions[random(#actions)]))
  depth = outer
end

rawset(_G, "monkey", callback)

return function(count)
  depth, steps = 0, count
  while steps > 0 do act() end
  steps = count
  return calls, zoos, resumed
end
