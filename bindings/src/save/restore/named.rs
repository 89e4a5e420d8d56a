//! The values that a save only names: members of modules, events, and functions of Overlua's own.

use std::rc::Rc;

use mlua::{Function, IntoLuaMulti, Value};
use overlua_override::__private::{Layers, Target};
use overlua_override::LayerKind;
use overlua_reflect::__private::{ErrorExt, WorldInternals};
use overlua_reflect::{Error, ErrorKind, Result, World};

use super::modules::Found;
use super::values::Restorer;
use crate::binding::Module;
use crate::calls::{Call, builtin};
use crate::convert::new_event;
use crate::save::Loss;
use crate::save::format::{Item, word};
use crate::vm::{OrError, Part};

impl Restorer<'_, '_> {
    pub(super) fn missing_event(&mut self, index: u32, record: Item) -> Result<Value> {
        if self.is_of_absent_mod(record) {
            self.values.placeholders.push(index);
            return new_event(self.stack.converter(), self.world);
        }
        self.note_missing_event(record);
        Ok(Value::Nil)
    }

    pub(super) fn note_missing_event(&mut self, record: Item) {
        let names =
            [word::GLOBAL, word::PROPERTY].map(|key| self.document.str_at(record, key).ok());
        let name = names.into_iter().flatten().next().unwrap_or_default();
        self.objects.note(Loss::new(
            name,
            "is no longer an event that a save has, so its listeners are gone",
        ));
    }

    /// Calls a function of `stand_ins.lua`, which calls no script.
    pub(super) fn call_tool(&self, name: &str, arguments: impl IntoLuaMulti) -> Result<Value> {
        let tools = self.runtime.mods.environments().stand_in_tools();
        tools.raw_get::<Function>(name).and_then(|tool| tool.call(arguments)).or_error()
    }

    /// Only what its file had put into a module can be named, whatever the save says.
    pub(super) fn member(&mut self, index: u32, record: Item) -> Result<Value> {
        let document = self.document;
        let binder = self.runtime.binder;
        let is_function = document.get(record, word::FUNCTION).is_set();
        let path = document.list(document.get(record, word::PATH));
        let modules = self.modules;
        let mut value = match modules.find(document.get(record, word::MODULE)) {
            Found::Loaded(module) => module.value()?,
            Found::Gone => Value::Nil,
            Found::Absent(name) if is_function => return self.absent_function(index, name),
            Found::Absent(_) => {
                self.values.placeholders.push(index);
                return binder.vm().table().map(Value::Table);
            }
        };
        for key in path {
            let Value::Table(table) = value else {
                value = Value::Nil;
                break;
            };
            if !matches!(key, Item::Int(_) | Item::Text(_)) {
                return Err(document.bad_field(word::PATH));
            }
            value = table.raw_get(self.value(*key)?).or_error()?;
        }
        if value.is_function() == is_function
            && self.runtime.loader.files().is_named(binder.vm(), &value)?
        {
            return Ok(value);
        }
        let module = document.str_at(record, word::MODULE)?;
        let path = crate::save::format::spell_path(document, module, path);
        self.objects.note(Loss::new(path, "is gone, so what referred to it is nil").within(module));
        Ok(Value::Nil)
    }

    /// What stands for a function of an absent mod, and is saved as that function again.
    fn absent_function(&mut self, index: u32, awaited: &str) -> Result<Value> {
        self.values.placeholders.push(index);
        let what =
            if self.modules.waiting().any(|(name, _)| name == awaited) { "module" } else { "mod" };
        let message =
            format!("this function belongs to the {what} `{awaited}`, which is not loaded");
        let fail =
            move |_: &Call<'_>, _: &mut World| Err(Error::new(ErrorKind::NotFound, &message));
        builtin(self.runtime.binder.converter(), fail).map(Value::Function)
    }

    /// A function as a scope reads it from a stand-in.
    pub(super) fn bound_function(&mut self, index: u32, record: Item) -> Result<Value> {
        let document = self.document;
        let of = document.get(record, word::OF);
        document.shared_of_kind(of, word::READONLY).ok_or_else(|| document.bad_field(word::OF))?;
        let reader = document.str_at(record, word::BY).unwrap_or_default();
        let Some(scope) = self.scope(reader) else { return self.absent_function(index, reader) };
        let table = self.value(of)?;
        let function = self.value(document.get(record, word::FUNCTION))?;
        if !function.is_function() || !table.is_table() {
            return Ok(if function.is_function() { function } else { Value::Nil });
        }
        match self.runtime.reader_of(&scope)? {
            Some(reader) => reader
                .raw_get::<Function>("bind")
                .and_then(|it| it.call((table, function)))
                .or_error(),
            None => self.call_tool("bind_for_host", (table, function)),
        }
    }

    /// The `Restore` of an `AddLayer` result.
    pub(super) fn restore_function(&mut self, index: u32, record: Item) -> Result<Value> {
        let binder = self.runtime.binder;
        let object = self.objects.live(self.world, self.document.get(record, word::OBJECT));
        let module = self.modules.find(self.document.get(record, word::MODULE));
        let layer = match (object, module, self.world.hooks::<Layers>()) {
            (Some(object), Found::Loaded(module), Some(layers)) => {
                let own = layers.attachments(self.world, Target::Object(object))?;
                let is_it =
                    |source| Module::of(source).is_some_and(|other| Rc::ptr_eq(&other, module));
                let found = own.iter().find(|it| it.kind == LayerKind::Patch && is_it(&it.source));
                found.map(|attachment| layers.layer_of(object, attachment))
            }
            _ => None,
        };
        if object.is_some() && layer.is_none() {
            self.values.placeholders.push(index);
        }
        let noted = layer.clone();
        let function = builtin(binder.converter(), move |_, world| {
            layer.as_ref().map_or(Ok(()), |it| it.restore(world))
        })?;
        binder.note_restore(&function, noted).map(|()| Value::Function(function))
    }
}
