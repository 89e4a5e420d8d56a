//! `profile`: where the time goes while a file runs and game time passes.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use super::arguments::ProfileOptions;
use super::live::{self, FRAME};
use super::{Failure, Host, files};
use crate::{Profiler, source};

pub(super) fn run(
    host: Host,
    options: &ProfileOptions,
    out: &mut dyn Write,
) -> Result<(), Failure> {
    let read = |path: &Path| {
        let name = files::shown(path);
        Ok::<_, Failure>((format!("@{name}"), source::decode(&files::read(path)?, &name)?))
    };
    let file = options.file.as_deref().map(read).transpose()?;
    let (mut world, scripts) = live::start(host)?;
    let file = file.map(|(chunk, text)| scripts.compile(&chunk, &text)).transpose()?;
    let start = if options.detailed { Profiler::start_detailed } else { Profiler::start };
    let mut profiler = start(&scripts)?;
    let mut outcome =
        file.iter().try_for_each(|file| scripts.converter().call(&mut world, file, ()).map(drop));
    let mut left = options.seconds;
    while outcome.is_ok() && !left.is_zero() {
        outcome = scripts.tick(&mut world, left.min(FRAME));
        left = left.saturating_sub(FRAME);
    }
    // A script that is stopped for its time has a profile that shows why.
    let profile = profiler.take();
    writeln!(out, "{profile:.*}", usize::from(options.rows))?;
    write(options.folded.as_deref(), |file| profile.write_folded(file))?;
    write(options.trace.as_deref(), |file| profile.write_chrome_trace(file))?;
    Ok(outcome?)
}

fn write(path: Option<&Path>, fill: impl FnOnce(File) -> io::Result<()>) -> Result<(), Failure> {
    let Some(path) = path else { return Ok(()) };
    let written = File::create(path).and_then(fill);
    written.map_err(|error| format!("cannot write {}: {error}", files::shown(path)).into())
}
