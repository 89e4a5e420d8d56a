-- The floor on LuaJIT: objects that are C structs, with no checks.

local ffi = require("ffi")

local heal_address, count = ...

local Actor = ffi.typeof("struct { int32_t health, armor; struct { int32_t x, y; } pos; }")
local heal = ffi.cast("int32_t (*)(void *, int32_t)", heal_address)
ffi.metatype(Actor, { __index = { heal = heal } })

local actors = {}
for index = 1, count do actors[index] = Actor(100, 2, { 4, 0 }) end
return actors
