//! Answering the client's requests.

use std::rc::Rc;

use overlua_reflect::{Result, World};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::breakpoints::Wanted;
use super::sources::{self, NamedSource};
use super::stepping::{Step, StepKind};
use super::stop::Stop;
use super::threads::MAIN;
use super::wire::Request;
use super::{Debugger, Mode, invalid};

#[derive(Deserialize)]
struct SetBreakpoints {
    source: NamedSource,
    breakpoints: Option<Vec<Wanted>>,
}

#[derive(Deserialize)]
struct SetExceptionBreakpoints {
    filters: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OnThread {
    thread_id: Option<u64>,
    start_frame: Option<usize>,
    levels: Option<usize>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Scopes {
    frame_id: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Variables {
    variables_reference: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SetVariable {
    variables_reference: u32,
    name: String,
    value: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Evaluate {
    expression: String,
    frame_id: Option<u32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReadSource {
    source: Option<NamedSource>,
    source_reference: Option<usize>,
}

impl Debugger {
    /// The body of the response. There is no world while the debugger waits for its first client.
    pub(super) fn answer(&self, request: &Request, world: Option<&mut World>) -> Result<Json> {
        let program = &self.program;
        let sources = &self.breakpoints.sources;
        let need = |world: Option<_>| world.ok_or_else(|| invalid("the game has not started yet"));
        Ok(match request.command.as_str() {
            "setBreakpoints" => {
                let SetBreakpoints { source, breakpoints } = request.parse()?;
                let origin = sources.resolve(&source)?;
                let wanted = breakpoints.unwrap_or_default();
                let all = self.breakpoints.replace(program, origin, wanted, self.line_shift.get());
                self.has_changed.set(true);
                json!({ "breakpoints": all })
            }
            "setExceptionBreakpoints" => {
                let filters = request.parse::<SetExceptionBreakpoints>()?.filters;
                self.stops_at_errors.set(filters.iter().flatten().any(|name| name == "error"));
                Json::Null
            }
            "configurationDone" => {
                self.is_configured.set(true);
                Json::Null
            }
            "threads" => {
                let running = self.stopped().ok().map(|stop| stop.thread.clone());
                let threads = program.threads(world.as_deref(), running.as_ref()).into_iter();
                let threads = threads.map(|(id, name)| json!({ "id": id, "name": name }));
                json!({ "threads": Vec::from_iter(threads) })
            }
            "pause" => {
                if self.stopped().is_err() {
                    self.set_mode(Mode::NextLine("pause"));
                }
                Json::Null
            }
            "continue" => {
                self.resume(Mode::Run);
                json!({ "allThreadsContinued": true })
            }
            "next" => self.step(StepKind::Over, &request.parse()?)?,
            "stepIn" => self.step(StepKind::In, &request.parse()?)?,
            "stepOut" => self.step(StepKind::Out, &request.parse()?)?,
            "stackTrace" => self.stack_trace(&request.parse()?)?,
            "scopes" => {
                let Scopes { frame_id } = request.parse()?;
                json!({ "scopes": self.stopped()?.scopes(program, frame_id)? })
            }
            "variables" => {
                let number = request.parse::<Variables>()?.variables_reference;
                json!({ "variables": self.stopped()?.variables(program, need(world)?, number)? })
            }
            "setVariable" => {
                let SetVariable { variables_reference: number, name, value } = request.parse()?;
                let stop = self.stopped()?;
                let (text, parts) =
                    stop.set_variable(program, need(world)?, number, &name, &value)?;
                json!({ "value": text, "variablesReference": parts })
            }
            "evaluate" => self.evaluate(need(world)?, &request.parse()?)?,
            "loadedSources" => {
                let modules = program.loader.modules_and_patches();
                let chunks = modules.iter().map(|module| module.script().chunk());
                let all = chunks.map(|chunk| sources.describe(program, chunk.as_bytes()));
                json!({ "sources": Vec::from_iter(all) })
            }
            "source" => {
                let ReadSource { source, source_reference } = request.parse()?;
                let mut source = source.unwrap_or_default();
                source.source_reference = source.source_reference.or(source_reference);
                let text = match sources.resolve(&source)? {
                    sources::Origin::File(_) => None,
                    chunk => sources::text(program, &chunk),
                };
                let text = text.ok_or_else(|| invalid("the game does not have this text"))?;
                json!({ "content": String::from_utf8_lossy(&text), "mimeType": "text/x-lua" })
            }
            other => return Err(invalid(format!("the request `{other}` is not supported"))),
        })
    }

    fn stopped(&self) -> Result<Rc<Stop>> {
        self.stop.borrow().clone().ok_or_else(|| invalid("the game is running; pause it first"))
    }

    fn thread(&self, stop: &Stop, on: &OnThread) -> Result<mlua::Thread> {
        on.thread_id.map_or(Ok(stop.thread.clone()), |id| self.program.thread(id, &stop.thread))
    }

    fn step(&self, kind: StepKind, on: &OnThread) -> Result<Json> {
        let program = &self.program;
        let thread = self.thread(&*self.stopped()?, on)?;
        let call = (program.thread_id(&thread) == MAIN).then(|| program.vm().failures().call());
        self.resume(match program.top_frame(&thread)? {
            Some(frame) => Mode::Step(Step::new(kind, thread, &frame, call)),
            None => Mode::NextLine("step"),
        });
        Ok(Json::Null)
    }

    fn stack_trace(&self, on: &OnThread) -> Result<Json> {
        let stop = self.stopped()?;
        let rows = self.program.stack(&self.thread(&stop, on)?)?;
        let total = rows.len();
        let levels = on.levels.filter(|levels| *levels > 0).unwrap_or(total);
        let frames = rows.into_iter().skip(on.start_frame.unwrap_or(0)).take(levels).map(|row| {
            let mut shown = json!({ "name": row.name, "line": 0, "column": 0 });
            match &row.frame {
                Some(frame) => {
                    shown["source"] =
                        self.breakpoints.sources.describe(&self.program, &frame.chunk);
                    shown["line"] = frame.line.saturating_sub(self.line_shift.get()).into();
                    shown["column"] = self.first_column.get().into();
                }
                None => shown["presentationHint"] = "subtle".into(),
            }
            shown["id"] = stop.add_frame(row.frame).into();
            shown
        });
        Ok(json!({ "stackFrames": Vec::from_iter(frames), "totalFrames": total }))
    }

    fn evaluate(&self, world: &mut World, asked: &Evaluate) -> Result<Json> {
        let program = &self.program;
        let frame =
            asked.frame_id.map(|number| self.stopped()?.frame(number)).transpose()?.flatten();
        let values = program.evaluate(world, frame.as_ref(), &asked.expression)?;
        let (text, parts) = match (self.stopped(), values.front()) {
            (Ok(stop), Some(only)) if values.len() == 1 => {
                stop.show(program, world, only, frame.as_ref())?
            }
            _ => {
                let texts = values.iter().map(|value| program.whole_text(world, value));
                (Vec::from_iter(texts).join(", "), 0)
            }
        };
        Ok(json!({ "result": text, "variablesReference": parts }))
    }
}
