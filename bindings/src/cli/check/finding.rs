//! What `check` reports, as text and as JSON.

use std::io::{self, Write};
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use serde::Serialize;

/// The version of the JSON report. Keys and codes may be added without a new one.
pub(in crate::cli) const FORMAT: u32 = 1;

/// A longer line is left out of an excerpt.
const MAX_EXCERPT: usize = 1_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Severity {
    /// It fails at run time, or cannot do what it says.
    Error,
    /// It is legal, and probably a mistake.
    Warning,
}

/// A kind of finding, by its stable name.
#[derive(Clone, Copy)]
pub(super) struct Code(&'static str, Severity);

impl Code {
    pub(super) const SYNTAX: Self = Self("syntax", Severity::Error);
    pub(super) const MISSING_MODULE: Self = Self("missing-module", Severity::Error);
    pub(super) const BAD_MODULE: Self = Self("bad-module", Severity::Error);
    pub(super) const NOT_OVERRIDABLE: Self = Self("not-overridable", Severity::Error);
    pub(super) const RECEIVER: Self = Self("receiver", Severity::Error);
    pub(super) const MANIFEST: Self = Self("manifest", Severity::Error);
    pub(super) const DECLARATION: Self = Self("bad-declaration", Severity::Error);
    pub(super) const MISSPELT: Self = Self("misspelt-override", Severity::Warning);
    pub(super) const PARAMETERS: Self = Self("too-many-parameters", Severity::Warning);
    pub(super) const CONFLICT: Self = Self("mod-conflict", Severity::Warning);
    pub(super) const ORDER: Self = Self("mod-order", Severity::Warning);
    pub(super) const STRAY: Self = Self("stray-file", Severity::Warning);
    pub(super) const SANDBOXED: Self = Self("sandboxed", Severity::Warning);
    #[cfg(feature = "save")]
    pub(super) const UNSAVED: Self = Self("unsaved-callback", Severity::Warning);
    pub(super) const NO_EFFECT: Self = Self("no-effect", Severity::Warning);
}

/// The order of the fields is that of the report.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(in crate::cli) struct Finding {
    pub(super) file: String,
    /// From one. Zero stands for the whole file.
    line: usize,
    /// In characters, from one.
    column: usize,
    pub(super) severity: Severity,
    code: &'static str,
    message: String,
    /// The text of the line.
    excerpt: String,
    /// The bytes of the excerpt to underline.
    #[serde(skip)]
    marked: (usize, usize),
}

impl Finding {
    pub(super) fn in_file(Code(code, severity): Code, file: &str, message: String) -> Self {
        let (file, excerpt) = (file.into(), String::new());
        Self { file, line: 0, column: 0, severity, code, message, excerpt, marked: (0, 0) }
    }

    /// A finding about some bytes of a file's text.
    pub(super) fn at(
        code: Code,
        file: &str,
        text: &str,
        span: Range<usize>,
        message: String,
    ) -> Self {
        let before = &text[..span.start];
        let start = before.rfind('\n').map_or(0, |end| end + 1);
        let excerpt = text[start..].lines().next().filter(|line| line.len() <= MAX_EXCERPT);
        let excerpt = excerpt.unwrap_or_default();
        let within = |offset: usize| (offset - start).min(excerpt.len());
        Self {
            line: before.matches('\n').count() + 1,
            column: before[start..].chars().count() + 1,
            excerpt: excerpt.into(),
            marked: (within(span.start), within(span.end)),
            ..Self::in_file(code, file, message)
        }
    }

    /// The finding in a file that has this many more lines above it.
    pub(super) fn below(self, lines: usize) -> Self {
        Self { line: self.line + lines, ..self }
    }

    /// A finding from a message that starts with `name:line:` or `name:line:column:`.
    pub(super) fn parsed(code: Code, file: &str, text: &str, name: &str, message: &str) -> Self {
        fn number(text: &str) -> Option<(usize, &str)> {
            let (digits, rest) = text.split_once(':')?;
            Some((digits.parse().ok()?, rest))
        }
        let rest = message.strip_prefix(name).and_then(|rest| rest.strip_prefix(':'));
        let Some((line, rest)) = rest.and_then(number) else {
            return Self::in_file(code, file, rest.unwrap_or(message).trim().into());
        };
        if text.is_empty() {
            return Self { line, ..Self::in_file(code, file, rest.trim().into()) };
        }
        // Lua notices a stray `goto` or `break` at the end of its function, and names its line.
        let named = rest.split_once(" at line ").filter(|(cause, _)| !cause.contains("to close"));
        let named = named.and_then(|(_, after)| after.split(' ').next()?.parse().ok());
        // An error at the end of the file belongs to the last line with anything on it.
        let line = named.unwrap_or(line).min(text.trim_end().lines().count().max(1));
        let start = text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
        let row = text[start..].lines().next().unwrap_or_default();
        let (span, rest) = match number(rest) {
            Some((column, rest)) => {
                let at = row.char_indices().nth(column.saturating_sub(1));
                let at = start + at.map_or(row.len(), |(at, _)| at);
                (at..at, rest)
            }
            None => (start + row.len() - row.trim_start().len()..start + row.len(), rest),
        };
        Self::at(code, file, text, span, rest.trim().into())
    }

    /// A test that has failed at a line, or with zero in the file as a whole.
    pub(in crate::cli) fn of_test(file: &str, text: &str, line: usize, message: String) -> Self {
        let code = Code("test-failed", Severity::Error);
        let Some(row) = line.checked_sub(1).and_then(|above| text.lines().nth(above)) else {
            return Self { line, ..Self::in_file(code, file, message) };
        };
        let indent = row.len() - row.trim_start().len();
        Self::at(code, file, row, indent..row.len(), message).below(line - 1)
    }

    pub(in crate::cli) fn render(&self) -> String {
        let level = if self.severity == Severity::Error { Level::ERROR } else { Level::WARNING };
        let group = Group::with_title(level.primary_title(&self.message).id(self.code));
        let group = if self.excerpt.is_empty() {
            let origin = annotate_snippets::Origin::path(&self.file);
            group.element(if self.line > 0 { origin.line(self.line) } else { origin })
        } else {
            let snippet = Snippet::source(&self.excerpt).line_start(self.line).path(&self.file);
            group.element(
                snippet.annotation(AnnotationKind::Primary.span(self.marked.0..self.marked.1)),
            )
        };
        Renderer::styled().render(&[group])
    }
}

pub(super) fn write_text(
    findings: &[Finding],
    files: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    findings.iter().try_for_each(|finding| writeln!(out, "{}\n", finding.render()))?;
    let errors = findings.iter().filter(|finding| finding.severity == Severity::Error).count();
    let count = |n: usize, noun: &str| format!("{n} {noun}{}", if n == 1 { "" } else { "s" });
    let warnings = count(findings.len() - errors, "warning");
    writeln!(out, "checked {}: {}, {warnings}", count(files, "file"), count(errors, "error"))
}

pub(super) fn write_json(
    findings: &[Finding],
    files: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    #[derive(Serialize)]
    struct Report<'a> {
        format: u32,
        files: usize,
        findings: &'a [Finding],
    }
    serde_json::to_writer_pretty(&mut *out, &Report { format: FORMAT, files, findings })?;
    writeln!(out)
}
