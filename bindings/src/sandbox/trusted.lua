-- The globals of a mod that is not confined. It reads the host's own values.

local tools = ...
---@type table, table
local env, host = tools.env, tools.host
local rawget, setmetatable = rawget, setmetatable

env._G, env.require = env, rawget(host, "require")

-- Module names are the mod's own. The search paths are those of the host's `require`.
local packages = rawget(host, "package")
env.package = setmetatable(
  { loaded = setmetatable({}, { __index = packages and packages.loaded }), preload = {} },
  { __index = packages, __newindex = packages }
)

tools.sources, tools.last_resort = { host }, host

---@param name any
---@return any
function tools.inherited(name) return rawget(host, name) end
