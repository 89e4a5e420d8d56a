---@meta _

---What every object has. A module's type derives from its class, so the module's own names are
---here too.
---@class overlua.Object
---@field State table A table of the module's that a reload keeps.
local Object = {}

---A table that is private to this module and `object`, and is dropped with the layer.
---@param object overlua.Object
---@return table
function Object.Data(object) end

---Whether a layer below this module, or the class itself, has a function for `Super` to call.
---@param object overlua.Object
---@param name string
---@return boolean
function Object.HasSuper(object, name) end

---A hook: the module has come to this object. The binder calls it for each layer, lowest first.
---@param args any The arguments of the spawn, or of `AddLayer`.
function Object:Initialize(args) end

---A hook: the module leaves this object, or the object is being destroyed.
function Object:Deinitialize() end

---A hook: the module has been reloaded. It runs once for each object.
function Object:OnReload() end

---A hook: the object has been loaded from a save. It runs in place of `Initialize`.
function Object:OnLoad() end

---A number that no other object of this world has had. It works on a dead object too.
---@return integer
function Object:GetId() end

---Whether the object is alive.
---@return boolean
function Object:IsValid() end

---The object if it is alive, and otherwise nil.
---@generic T
---@param self T
---@return T?
function Object.IfAlive(self) end

---@return overlua.Class
function Object:GetClass() end

---Whether the object is of this class or a subclass, or implements this interface.
---@param class overlua.Class|string
---@return boolean
function Object:IsA(class) end

---The object if it `IsA(class)`, and otherwise nil.
---@generic T
---@param class { _instance: T }
---@return T?
---@overload fun(self: overlua.Object, class: string): any
function Object:Cast(class) end

---Lays a module over this one object, as for a status effect.
---@param module string
---@param args? any Given to the module's `Initialize`.
---@return overlua.Layer
function Object:AddLayer(module, args) end

---Destroys the object and its children at once.
function Object:Destroy() end

---Destroys the object and its children at the end of the frame.
function Object:QueueDestroy() end

---@return overlua.Object?
function Object:GetParent() end

---@param parent overlua.Object? The new owner, or nil for the world.
function Object:SetParent(parent) end

---@return overlua.Object[]
function Object:GetChildren() end

---The child with this name or tag.
---@param name string
---@return overlua.Object?
function Object:FindChild(name) end

---The label that the object was given at spawn.
---@return string?
function Object:GetTag() end

---`Super` and `Overridden`. The binder chains the hooks itself, so these do nothing.
---@class overlua.Super
---@field Initialize fun(self: overlua.Object, args: any)
---@field Deinitialize fun(self: overlua.Object)
---@field OnReload fun(self: overlua.Object)

---A class as a value, such as `Native.Actor`. Its `_instance` is not there at run time: it only
---tells the language server what `Spawn` and `Cast` give.
---@class overlua.Class
---@field GetName fun(): string
---@field IsChildOf fun(other: overlua.Class|string): boolean Whether it is `other` or a subclass.
---@field GetObjects fun(): any[] Its objects and those of its subclasses, in spawn order.
---@field GetSubclasses fun(): overlua.Class[] Rust's, and then the scripts' in load order.

---@class overlua.Layer
local Layer = {}

---Takes the layer off its object.
function Layer:Restore() end

---The methods of a list that Rust holds. Positions count from one.
---@class overlua.List<T>
---@field Add fun(self: any, item: T) Appends an item.
---@field Insert fun(self: any, position: integer, item: T)
---@field Remove fun(self: any, position: integer): T
---@field Find fun(self: any, item: T): integer? The position of the first equal item.
---@field Clear fun(self: any)

---The method of an array that Rust holds, whose length is fixed.
---@class overlua.Array<T>
---@field Find fun(self: any, item: T): integer? The position of the first equal item.

---A listener is called as `listener(owner, ...)`, and ends with its owner.
---@class overlua.Event<F>
---@field Add fun(self: any, owner: overlua.Object|nil, listener: F)
---@field Remove fun(self: any, owner: overlua.Object|nil, listener: F)
---@field Clear fun(self: any)
---@field Broadcast fun(self: any, ...: any)
---@field IsBound fun(self: any): boolean

---An event with one listener, whose results go to the caller.
---@class overlua.Delegate<F>
---@overload fun(...: any): ...
---@field Bind fun(self: any, owner: overlua.Object|nil, listener: F)
---@field Unbind fun(self: any)
---@field Execute fun(self: any, ...: any): ...
---@field IsBound fun(self: any): boolean

---What `pcall` catches from Rust. It prints and concatenates as its message, and has its methods.
---@class overlua.Error: string
---@field kind string Such as `"disposed"` or `"conversion"`.
---@field message string
---@field traceback string
---@field id integer? The id of the dead object.
---@field class string? Its class's name.
---@field tag string? Its tag.
---@field layer string? The name of the layer at fault.

---Of Lua's `debug` library, scripts have `traceback`, and a `getinfo` that gives names and lines.
debug = debug or {}

---What `require("overlua")` gives.
---@class overlua.Library
local overlua = {}

---Ends an override of a group's function, and makes the Rust function return `Err(value)`.
---@param value any A value of the error type, or a string if that type can be made from one.
function overlua.Fail(value) end

---An event of the script's own, whose listeners get the arguments as they are.
---@return overlua.Event<function>
function overlua.Event() end

---Lets other scopes have this table itself, to change or to use as a key, and not a stand-in.
---@generic T: table
---@param value T
---@return T
function overlua.Share(value) end

---For a `*_test.lua` file. It is nil unless the `test` command is running.
---@class overlua.Test
overlua.Test = {}

---Declares a case, which runs in a fresh world. It is a task, so `Task.Wait` lets game time pass.
---@param name string
---@param body fun()
function overlua.Test.Case(name, body) end

---Fails unless the values are equal. Tables and views are compared by their contents.
---@param actual any
---@param expected any
---@param what? string Names the value in the message.
function overlua.Test.Equal(actual, expected, what) end

---Fails unless `body` raises an error.
---@param body function
---@param text? string What the error's message must contain, apart from the file names in it.
---@return any problem The error.
function overlua.Test.Fails(body, text) end

---The mod that has required the library. The host's scripts have only `Find`.
---@class overlua.Mod
---@field name string
---@field version string
---@field settings table<string, any> The manifest's settings as they are now, to read by name.
overlua.Mod = {}

---The bytes of one of the mod's own files, or nil if it has no such file.
---@param path string Such as `data/names.txt`.
---@return string?
function overlua.Mod.Read(path) end

---The version of a loaded mod, or nil.
---@param name string
---@return string?
function overlua.Mod.Find(name) end

---Runs `callback` at the end of the mod's first load into this game.
---@param callback fun()
function overlua.Mod.OnStart(callback) end

---Runs `callback` before the mod is unloaded or reloaded.
---@param callback fun()
function overlua.Mod.OnUnload(callback) end

---Runs `callback` in the load of a save that has the mod in a version before `version`.
---@param version string
---@param callback fun()
function overlua.Mod.Migrate(version, callback) end

---@class overlua.PropertyOptions
---@field type string Such as `integer`, `Actor?`, `Item[]`, `table<K, V>` or `Event<Actor>`.
---@field default? any The value that it starts with.
---@field doc? string
---@field transient? boolean Whether saves leave it out.
---@field alias? string The name that it had before.

---@class overlua.ClassOptions
---@field name? string Makes the module a class.
---@field extends? overlua.Class|string The base of that class.
---@field parent? string The module that this one derives from.
---@field properties? table<string, string|overlua.PropertyOptions> For each of its objects.
---@field defaults? table<string, any> For new objects. A function gets the value so far.
---@field doc? string
---@field transient? boolean Whether saves leave the class's objects out.
---@field alias? string The name that the class had before.

---Starts a module, one in each file. Put `---@class my.module : HostClass` above it.
---@param options? string|overlua.ClassOptions A string names the parent module.
---@return any
function Class(options) end

---@class overlua.SpawnOptions
---@field module? string The object's own module.
---@field args? any Given to `Initialize`.
---@field properties? table<string, any> Set before `Initialize`.
---@field parent? overlua.Object
---@field lifetime? "owned"|"counted"|"managed"
---@field tag? string Labels the object in errors and reports.
---@field transient? boolean Saves leave the object out.

---Creates an object of a class that implements `Default`.
---@generic T
---@param class { _instance: T }
---@param options? overlua.SpawnOptions
---@return T
---@overload fun(class: string, options?: overlua.SpawnOptions): any
function Spawn(class, options) end

---Whether `value` is a live object.
---@param value any
---@return boolean
function IsValid(value) end

---A copy of a view, which no longer writes through.
---@generic T
---@param value T
---@return T
function Copy(value) end

---A view or a Rust value as plain tables, at every depth.
---@param value any
---@return table
function ToTable(value) end

---@alias overlua.Clock
---| "game" # Follows the host's time scale.
---| "real"

---@class overlua.TimerOptions
---@field duration number The seconds before each run.
---@field callback fun(owner: any, run: integer, data: any)
---@field data? any The callback's third argument. A save holds it, and no closure.
---@field iterations? number How often it runs: once by default, and `math.huge` for no end.
---@field owner? overlua.Object The timer ends with it.
---@field clock? overlua.Clock

---@class overlua.Timer
---@field Cancel fun(self: overlua.Timer)
---@field Pause fun(self: overlua.Timer)
---@field Resume fun(self: overlua.Timer)
---@field IsActive fun(self: overlua.Timer): boolean
---@field IsPaused fun(self: overlua.Timer): boolean
---@field GetRemaining fun(self: overlua.Timer): number? The seconds until its next run.

Timer = {}

---Calls a function later, once or several times.
---@param options overlua.TimerOptions
---@return overlua.Timer
function Timer.Start(options) end

---@class overlua.Task
---@field Cancel fun(self: overlua.Task)
---@field IsActive fun(self: overlua.Task): boolean

Task = {}

---Runs `body(owner, ...)` at once, as a coroutine that can wait.
---@param owner overlua.Object? The task ends with it.
---@param body function
---@param ... any
---@return overlua.Task
function Task.Start(owner, body, ...) end

---Suspends the running task.
---@param seconds number
---@param clock? overlua.Clock
function Task.Wait(seconds, clock) end

---Suspends the running task until the event is broadcast.
---@param event overlua.Event<any>
---@return any ... The event's arguments.
function Task.WaitFor(event) end
