//! `save dump` and `save verify`.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use overlua_reflect::{Result, World};

use super::arguments::SaveCommand;
use super::live::{self, FRAME};
use super::{Failure, Host, files};
use crate::{Save, Scripts, ScriptsBuilder, source};

pub(super) type LoadSetup = Box<dyn FnOnce(&mut World, ScriptsBuilder, &World) -> Result<Scripts>>;

/// Gives false if the command has findings.
pub(super) fn run(host: Host, command: SaveCommand, out: &mut dyn Write) -> Result<bool, Failure> {
    match command {
        SaveCommand::Dump { file } => {
            writeln!(out, "{}", serde_json::to_string_pretty(&Save::read(file)?.json())?)?;
            Ok(true)
        }
        SaveCommand::Verify { file, seconds } => verify(host, file.as_deref(), seconds, out),
    }
}

/// The length of each tick, for this much game time.
fn frames(mut left: Duration) -> impl Iterator<Item = Duration> {
    std::iter::from_fn(move || {
        let frame = left.min(FRAME);
        left -= frame;
        (!frame.is_zero()).then_some(frame)
    })
}

fn verify(
    mut host: Host,
    file: Option<&Path>,
    span: Duration,
    out: &mut dyn Write,
) -> Result<bool, Failure> {
    host.scripts = host.scripts.deterministic();
    if host.scripts.lua.is_some() {
        return Err("`save verify` needs two Lua states, and the host supplies one".into());
    }
    // What the second game prints, the first has printed too.
    let twin = host.scripts.clone().print(|_| {});
    // Only one world can have the port.
    #[cfg(feature = "debug")]
    let twin = twin.without_debugger();
    let registry = host.registry.clone();
    let mods = host.mods.clone();
    let load_setup = host.load_setup.take();
    let (mut world, scripts) = live::start(host)?;
    if let Some(path) = file {
        let name = files::shown(path);
        let file =
            scripts.compile(&format!("@{name}"), &source::decode(&files::read(path)?, &name)?)?;
        scripts.converter().call(&mut world, &file, ())?;
    }
    frames(span).try_for_each(|frame| scripts.tick(&mut world, frame))?;
    let save = scripts.capture(&world)?;
    save.losses().iter().try_for_each(|loss| writeln!(out, "lost: {loss}"))?;

    let read = Save::from_bytes(&save.to_bytes()?)?;
    let mut second = read.world(registry);
    let loaded = match load_setup {
        Some(setup) => setup(&mut second, twin, &world)?,
        None => twin.attach(&mut second)?,
    };
    if let Some(folder) = mods {
        // Those that fail have been reported.
        _ = loaded.load_mods(&mut second, folder)?;
    }
    // It holds the objects that the host holds in the first world.
    let report = loaded.load(&mut second, &read)?;
    report.losses().iter().try_for_each(|loss| writeln!(out, "not loaded: {loss}"))?;

    let mut passed = Duration::ZERO;
    let mut frames = frames(span);
    loop {
        let differences = scripts.capture(&world)?.differences(&loaded.capture(&second)?);
        if let Some(first) = differences.first() {
            let [here, there] = &first.values;
            writeln!(
                out,
                "{:.2} s after the save, {} is {here} in the game that went on, and {there} in the loaded one",
                passed.as_secs_f64(),
                first.path
            )?;
            writeln!(
                out,
                "A save lacks what is kept in a file's local, a global or a module's own table; use `M.State`."
            )?;
            return Ok(false);
        }
        let Some(frame) = frames.next() else { break };
        scripts.tick(&mut world, frame)?;
        loaded
            .tick(&mut second, frame)
            .map_err(|error| format!("in the loaded game only: {error}"))?;
        passed += frame;
    }
    writeln!(out, "the loaded game stayed the same for {} s", span.as_secs_f64())?;
    Ok(save.losses().is_empty() && report.losses().is_empty())
}
