//! `test`: runs each case of each `*_test.lua` in a fresh world.
//!
//! A host's set-up can be called only once, and may use its own Lua state or statics. So each case
//! gets a process: the program starts itself again with the same arguments, and a [`Job`] in its
//! environment. That also lets the command end a case that hangs, and outlive one that crashes.

mod case;
mod process;

use std::cell::Cell;
use std::io::Write;
use std::path::PathBuf;

use clap::builder::styling::AnsiColor;
use serde::{Deserialize, Serialize};

use super::arguments::TestOptions;
use super::check::finding::{FORMAT, Finding};
use super::{Failure, Host, files};
use crate::ModFailure;
use crate::mods::Package;
use crate::source::{self, Source};

const FILE_ENDING: &str = "_test.lua";

/// One case, as the command hands it to a process.
#[derive(Clone, Serialize, Deserialize)]
struct Job {
    /// The mod that the file is in, or `None` for the host.
    owner: Option<String>,
    /// The file's path within its root.
    path: String,
    /// The case's place among those of its file that pass the filter. `None` only lists them.
    index: Option<usize>,
}

/// A case's name, and the line that declares it.
#[derive(Clone, Serialize, Deserialize)]
struct Declared {
    name: String,
    line: usize,
}

#[derive(Serialize, Deserialize)]
struct Fault {
    message: String,
    /// The line of the test file that was running, if one was.
    line: Option<usize>,
}

struct TestFile {
    job: Job,
    /// Its path as the report gives it.
    name: String,
    text: String,
}

#[derive(Serialize)]
struct Outcome {
    file: String,
    line: usize,
    /// Empty if the file has failed before any case could run.
    name: String,
    passed: bool,
    /// What the process has written to standard output and error.
    output: String,
    #[serde(skip)]
    finding: Option<Finding>,
}

impl Outcome {
    fn of_unread(failure: &ModFailure) -> Self {
        let file = files::shown(failure.folder());
        let finding = Some(Finding::of_test(&file, "", 0, failure.to_string()));
        Self { file, line: 0, name: String::new(), passed: false, output: String::new(), finding }
    }
}

/// Gives false if a case fails.
pub(super) fn run(host: Host, options: &TestOptions, out: &mut dyn Write) -> Result<bool, Failure> {
    if let Some(job) = process::own_job()? {
        let fault = case::run(host, options, &job, process::announce).err();
        process::conclude(fault)?;
        return Ok(true);
    }
    let mut exported = host.registry.free_exports().functions.iter();
    if exported.any(|function| function.in_library && function.info.name() == "Test") {
        return Err("the host's export `Test` takes the place of `overlua.Test`; rename it".into());
    }
    let (files, unread) = find(&host, &options.files)?;
    #[cfg(feature = "debug")]
    let is_debugged = host.scripts.debugger.is_some();
    #[cfg(not(feature = "debug"))]
    let is_debugged = false;
    let mut outcomes = Vec::new();
    let mut give = |outcome| {
        if !options.json {
            write_line(&outcome, out)?;
        }
        outcomes.push(outcome);
        Ok(())
    };
    unread.iter().map(Outcome::of_unread).try_for_each(&mut give)?;
    files.iter().try_for_each(|file| run_file(file, options, is_debugged, &mut give))?;
    // Otherwise a misspelt name would pass.
    if outcomes.is_empty() {
        return Err(match &options.filter {
            Some(filter) if !files.is_empty() => format!("no test has `{filter}` in its name"),
            _ => format!("found no tests; a test file's name ends in `{FILE_ENDING}`"),
        }
        .into());
    }
    let write = if options.json { write_json } else { write_summary };
    write(&outcomes, files.len(), out)?;
    Ok(outcomes.iter().all(|outcome| outcome.passed))
}

/// The test files at or below the `named` paths, or all. Also gives the mods there that cannot be
/// read, since those may have tests.
fn find(host: &Host, named: &[PathBuf]) -> Result<(Vec<TestFile>, Vec<ModFailure>), Failure> {
    let real_names = named.iter().map(|path| {
        path.canonicalize().map_err(|error| format!("cannot read {}: {error}", path.display()))
    });
    let real_names = real_names.collect::<Result<Vec<_>, _>>()?;
    let has_tests = vec![Cell::new(false); named.len()];
    let is_wanted = |path: &std::path::Path| {
        let real = path.ancestors().find_map(|path| path.canonicalize().ok());
        let names = real_names.iter().zip(&has_tests);
        let above =
            names.filter(|(name, _)| real.as_ref().is_some_and(|real| real.starts_with(name)));
        above.inspect(|(_, has_tests)| has_tests.set(true)).count() > 0 || named.is_empty()
    };
    let mut found: Vec<TestFile> = Vec::new();
    let mut seen = std::collections::HashSet::new();
    let mut add = |source: &dyn Source, package: Option<&Package>| {
        let owner = package.map(|package| package.manifest.name.to_string());
        let folder = source.folder().or(package.map(|package| &*package.folder));
        for path in source.list()?.into_iter().filter(|path| path.ends_with(FILE_ENDING)) {
            let whole = folder.map_or(PathBuf::from(&path), |folder| folder.join(&path));
            // An earlier root hides the same path in a later one.
            if seen.insert((owner.clone(), path.clone())) && is_wanted(&whole) {
                // The process that runs the file says what is wrong with it.
                let bytes = source::read(source, &path).ok().flatten().unwrap_or_default();
                let text = source::decode_text(&bytes, &path).unwrap_or_default();
                let job = Job { owner: owner.clone(), path, index: None };
                found.push(TestFile { job, name: files::shown(&whole), text });
            }
        }
        Ok::<_, Failure>(())
    };
    host.scripts.roots.iter().try_for_each(|root| add(&**root, None))?;
    let mods = host.mods.as_deref().map(Package::discover).transpose()?.unwrap_or_default();
    mods.packages.iter().try_for_each(|package| add(&*package.source(), Some(package)))?;
    let unread = mods.unread.into_iter().filter(|failure| is_wanted(failure.folder())).collect();
    // Otherwise the other names would hide that this one's tests do not run.
    if let Some((name, _)) = named.iter().zip(&has_tests).find(|(_, has_tests)| !has_tests.get()) {
        let name = name.display();
        return Err(format!(
            "found no tests in {name}; a test file lies among the scripts or the mods, and its name ends in `{FILE_ENDING}`"
        )
        .into());
    }
    Ok((found, unread))
}

/// The process for a file's first case also tells which cases the file has.
fn run_file(
    file: &TestFile,
    options: &TestOptions,
    is_debugged: bool,
    mut give: impl FnMut(Outcome) -> Result<(), Failure>,
) -> Result<(), Failure> {
    // An editor must not have to attach for a file in which the filter leaves no case.
    if is_debugged && options.filter.is_some() {
        let listed = process::start(&file.job, Some(options.timeout))?;
        if listed.cases.is_empty() && listed.fault.is_none() {
            return Ok(());
        }
    }
    let timeout = (!is_debugged).then_some(options.timeout);
    let mut cases: Vec<Declared> = Vec::new();
    for index in 0.. {
        let ended = process::start(&Job { index: Some(index), ..file.job.clone() }, timeout)?;
        let mut fault = ended.fault;
        if index == 0 {
            cases = ended.cases;
        } else if !ended.cases.iter().map(|c| &c.name).eq(cases.iter().map(|c| &c.name)) {
            let message = "the file declares other cases each time that it runs".into();
            fault = fault.or(Some(Fault { message, line: None }));
        }
        let case = cases.get(index);
        if case.is_some() || fault.is_some() {
            let line = case.map_or(0, |case| case.line);
            let finding = fault.map(|fault| {
                Finding::of_test(&file.name, &file.text, fault.line.unwrap_or(line), fault.message)
            });
            give(Outcome {
                file: file.name.clone(),
                line,
                name: case.map(|case| case.name.clone()).unwrap_or_default(),
                passed: finding.is_none(),
                output: ended.output,
                finding,
            })?;
        }
        if index + 1 >= cases.len() {
            break;
        }
    }
    Ok(())
}

fn write_line(outcome: &Outcome, out: &mut dyn Write) -> std::io::Result<()> {
    let (word, color) =
        if outcome.passed { ("ok  ", AnsiColor::Green) } else { ("FAIL", AnsiColor::Red) };
    let style = color.on_default().bold();
    let colon = if outcome.name.is_empty() { "" } else { ": " };
    let name = outcome.name.replace(char::is_control, " ");
    writeln!(out, "{style}{word}{style:#}  {}{colon}{name}", outcome.file)
}

fn write_summary(outcomes: &[Outcome], files: usize, out: &mut dyn Write) -> std::io::Result<()> {
    for outcome in outcomes {
        let Some(finding) = &outcome.finding else { continue };
        writeln!(out)?;
        write_line(outcome, out)?;
        writeln!(out, "{}", finding.render())?;
        outcome.output.lines().try_for_each(|line| writeln!(out, "  output: {line}"))?;
    }
    let passed = outcomes.iter().filter(|outcome| outcome.passed).count();
    let plural = if files == 1 { "" } else { "s" };
    let failed = outcomes.len() - passed;
    writeln!(out, "\ntested {files} file{plural}: {passed} passed, {failed} failed")
}

fn write_json(outcomes: &[Outcome], files: usize, out: &mut dyn Write) -> std::io::Result<()> {
    #[derive(Serialize)]
    struct Report<'a> {
        format: u32,
        files: usize,
        findings: Vec<&'a Finding>,
        tests: &'a [Outcome],
    }
    let findings = outcomes.iter().filter_map(|outcome| outcome.finding.as_ref()).collect();
    let report = Report { format: FORMAT, files, findings, tests: outcomes };
    serde_json::to_writer_pretty(&mut *out, &report)?;
    writeln!(out)
}
