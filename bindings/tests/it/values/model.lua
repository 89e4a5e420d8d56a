-- Runs each operation on a hero and on a model made of plain tables. Storing a value copies it,
-- so the model stores clones, except in the value's own place. Each side keeps the items it has
-- read, and goes on using them.

local function clone(value)
  if type(value) ~= "table" then return value end
  local copy = {}
  for key, part in pairs(value) do
    copy[key] = clone(part)
  end
  return copy
end

local function spell(value)
  if type(value) ~= "table" and type(value) ~= "userdata" then return tostring(value) end
  local parts = {}
  for key, part in pairs(value) do
    parts[#parts + 1] = key .. "=" .. spell(part)
  end
  table.sort(parts)
  return "{" .. table.concat(parts, ",") .. "}"
end

local function lighter(a, b) return a.weight < b.weight end

-- `s` is a side, `i` and `j` are positions in its bag, `k` is a key, and `n` is a fresh number.
local any = {
  function(s, _, _, _, n) s.add(s.bag, s.store({ weight = n, marks = { n } })) end,
  function(s, _, _, _, n) s.bag[#s.bag + 1] = s.store({ weight = n, marks = {} }) end,
  function(s, i, _, _, n) table.insert(s.bag, i, s.store({ weight = n, marks = {} })) end,
  function(s, _, _, k) s.bag[#s.bag + 1] = s.held[k] and s.store(s.held[k]) end,
  function(s, _, _, k) s.held[k] = table.remove(s.bag) end,
  function(s, _, _, k) s.held[k] = s.stash[k] end,
  function(s, _, _, k) s.stash[k] = nil end,
  function(s, _, _, k, n) (s.held[k] or {}).weight = n end,
  function(s, _, _, k, n) table.insert(s.held[k] and s.held[k].marks or {}, n) end,
  function(s, _, _, k, n) table.insert(s.lists[k] or {}, 1, n) end,
  function(s, _, _, k) table.remove(s.lists[k] or {}) end,
  function(s, _, _, _, n)
    if n % 7 == 0 then s.clear(s.bag) end
  end,
  function(s)
    s.root.bag = s.copy(s.bag)
    s.old, s.bag = s.bag, s.root.bag
  end,
  function(s) s.root.bag = s.bag end,
  function(s, _, _, k) s.stash[k] = s.stash[k] end,
}

local nonempty = {
  function(s, i, _, k) s.held[k] = s.bag[i] end,
  function(s, i, _, k) s.lists[k] = s.bag[i].marks end,
  function(s, i, _, k) s.held[k] = table.remove(s.bag, i) end,
  function(s, i, _, k) s.held[k] = s.remove(s.bag, i) end,
  function(s, i, _, k) s.stash[k] = s.store(s.bag[i]) end,
  function(s, i, _, _, n) s.bag[i].weight = n end,
  function(s, i, j) s.bag[i].marks = s.store(s.bag[j].marks, s.bag[i].marks) end,
  function(s, i, j)
    local a, b = s.bag[i], s.bag[j]
    s.bag[i], s.bag[j] = s.store(b, a), s.store(a, b)
  end,
  function(s, i, j) s.insert(s.bag, i, s.store(s.bag[j])) end,
  function(s) s.bag[#s.bag] = nil end,
  function(s) table.sort(s.bag, lighter) end,
  function(s, i, j)
    table.move(s.bag, i, #s.bag, j)
    for place = 1, #s.bag do
      s.bag[place] = s.copy(s.bag[place])
    end
  end,
}

local function side(root, methods)
  root.bag, root.stash = {}, {}
  methods.root, methods.bag, methods.stash = root, root.bag, root.stash
  methods.held, methods.lists = {}, {}
  return methods
end

local function contents(s) return spell({ s.root.bag, s.root.stash, s.held, s.lists, s.old }) end

function _G.Run(hero, seed, steps)
  math.randomseed(seed)
  local views = side(hero, {
    store = function(value) return value end,
    copy = Copy,
    add = hero.bag.Add,
    insert = hero.bag.Insert,
    remove = hero.bag.Remove,
    clear = hero.bag.Clear,
  })
  local model = side({}, {
    store = function(value, old) return rawequal(value, old) and value or clone(value) end,
    copy = clone,
    add = table.insert,
    insert = table.insert,
    remove = table.remove,
    clear = function(list)
      for place = #list, 1, -1 do
        list[place] = nil
      end
    end,
  })
  local changes, before = 0, ""
  for step = 1, steps do
    local length = #model.bag
    local operations = length > 0 and math.random(2) == 1 and nonempty or any
    local choice = math.random(#operations)
    local i, j = math.random(math.max(length, 1)), math.random(math.max(length, 1))
    local key, number = "k" .. math.random(3), math.random(1000000)
    operations[choice](model, i, j, key, number)
    operations[choice](views, i, j, key, number)
    if step % 25 == 0 then collectgarbage() end
    local expected, found = contents(model), contents(views)
    if found ~= expected then
      error(("seed %d, step %d, choice %d:\n%s\n%s"):format(seed, step, choice, expected, found))
    end
    changes, before = changes + (expected == before and 0 or 1), expected
  end
  return changes
end
