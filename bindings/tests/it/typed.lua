-- This runs against the registry in schema.rs, and the language server checks it against the stubs.

local chest = Spawn(Native.Chest, { module = "my chest", tag = "big" })
chest.weight = { grams = 1500 }
assert((-chest.weight):kilos() == 1.5 and Native.Weight { grams = 1 }["end"] == false)

chest.latch = Native.Latch.Open
chest.latch = { Variant = "Timed", left = 0.5 }
chest.latch = Native.Latch.Timed { left = 2 }

chest.contents:Add(chest)
chest.contents:Insert(1, Spawn(Native.Thing))
assert(chest.contents:Find(chest) == 2 and chest.contents:Remove(2) == chest)
for _, thing in ipairs(chest.contents) do
  assert(Copy(thing.weight).grams == ToTable(thing.weight).grams)
end
chest.contents = {}

chest.on_open:Add(chest, function(_, opened, force) assert(opened:open(force)) end)
chest.on_open:Broadcast(chest, 1)
chest.price:Bind(nil, function(_, weight) return weight:kilos() * 2 end)
assert(chest.price:Execute(chest.weight) == 3)

assert(chest:Cast(Native.Openable):open(Native.Chest.SLOTS) and chest:IfAlive():GetTag() == "big")
assert(Native.Chest.IsChildOf(Native.Thing) and Native.Chest.open(chest, 1))
assert(Native.Key(3).teeth == Native.Key.new(3).teeth)
Native.log(Native.TITLE, chest:GetClass().GetName())

Timer.Start { duration = 1, callback = print, clock = "real" }:Cancel()
Task.Start(chest, function() Task.WaitFor(chest.on_open) end):Cancel()
