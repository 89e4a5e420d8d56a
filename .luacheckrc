std = "max"
max_line_length = 100
self = false -- An override need not use its receiver.
exclude_files = { "target", "fixtures/*.d.lua" }

-- The library's own Lua gets everything through arguments. Only scripts see these.
files["fixtures"] = {
  read_globals = { "Class", "Native", "Spawn", "IsValid", "Copy", "ToTable", "Timer", "Task" },
}
files["benches"] = files["fixtures"]
files[".ci/user"] = files["fixtures"]
files["bindings/bevy/examples"] = files["fixtures"]
files["bindings/tests"] = files["fixtures"]

-- Definitions for the language server declare those globals, and use no argument or local.
files["**/*.d.lua"] = { globals = files["fixtures"].read_globals, ignore = { "212", "241" } }
files["**/overlua.d.lua"] = { globals = { "debug" } }
