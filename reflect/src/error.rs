//! The one error type.

mod fault;

use std::error::Error as StdError;
use std::fmt;
use std::sync::Arc;

pub use fault::{ErrorFault, Fault};

/// A result whose error is Overlua's [`Error`] unless another is named.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for code that treats errors differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The object has been destroyed.
    Disposed,
    /// The handle or layer belongs to another world, or the world is out of reach.
    WrongWorld,
    /// No class, member, module or mod has that name.
    NotFound,
    /// A value does not fit the type it is given for.
    Conversion,
    /// A class, function or export cannot be registered as it is declared.
    Registration,
    /// The operation is not allowed on this target, or not at this moment.
    Invalid,
    /// A script or manifest cannot be decoded or parsed.
    Syntax,
    /// A script raised an error.
    Script,
    /// Calls nest too deeply.
    Recursion,
    /// A limit on memory, time or size was reached.
    Limit,
    /// A file could not be read or written.
    Io,
    /// The host's own error, made by [`Error::custom`].
    Custom,
}

impl ErrorKind {
    /// The name that scripts see in an error's `kind` field.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Disposed => "disposed",
            Self::WrongWorld => "wrong_world",
            Self::NotFound => "not_found",
            Self::Conversion => "conversion",
            Self::Registration => "registration",
            Self::Invalid => "invalid",
            Self::Syntax => "syntax",
            Self::Script => "script",
            Self::Recursion => "recursion",
            Self::Limit => "limit",
            Self::Io => "io",
            Self::Custom => "custom",
        }
    }
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// Any failure in Overlua.
///
/// It prints as its message, followed by the Lua traceback if it has one.
///
/// A [`kind`](Self::kind) is stable, and the wording of a message is not.
///
/// ```
/// # use overlua_reflect as overlua;
/// use std::num::ParseIntError;
/// use overlua::{Class, ErrorKind, functions};
///
/// #[derive(Class)]
/// struct Lock;
///
/// #[functions]
/// impl Lock {
///     #[overridable]
///     fn dial(&self, code: &str) -> Result<u32, ParseIntError> { code.parse() }
/// }
///
/// # let mut registry = overlua::Registry::new();
/// # registry.register::<Lock>()?;
/// # let mut world = overlua::World::new(registry);
/// let lock = world.spawn(Lock)?;
/// let error = world.get_mut(lock)?.dial("open sesame").unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::Custom);
/// assert!(error.downcast_ref::<ParseIntError>().is_some());
/// # Ok::<(), overlua::Error>(())
/// ```
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    /// The message continues a subject that is still being put in front of it.
    wants_subject: bool,
    located: bool,
    /// The file and line that the message shows.
    place: Option<String>,
    /// The mods that the message names in words.
    shown_mods: Vec<String>,
    cause: Option<Cause>,
    object: Option<Identity>,
    layer: Option<String>,
    fault: Fault,
    /// Whether a limit has stopped a script with it.
    is_stop: bool,
    /// Whether it has been counted against its scope.
    is_counted: bool,
    traceback: Option<String>,
    custom: Option<Arc<dyn StdError + Send + Sync>>,
    failures: Vec<Error>,
}

#[derive(Clone)]
struct Identity {
    id: u64,
    class: String,
    tag: Option<String>,
}

impl Error {
    /// Wraps a host's own error, or a message. It survives a trip through Lua, and
    /// [`downcast_ref`](Self::downcast_ref) gives it back.
    pub fn custom(error: impl Into<Box<dyn StdError + Send + Sync>>) -> Self {
        let error = error.into();
        let mut this = Self::new(ErrorKind::Custom, error.to_string());
        this.0.custom = Some(error.into());
        this
    }

    /// What went wrong. An error that holds several failures has the kind of the first.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The message, without the traceback.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The id of the dead object, for an error of kind [`ErrorKind::Disposed`].
    pub fn id(&self) -> Option<u64> {
        self.0.object.as_ref().map(|object| object.id)
    }

    /// The class name of the dead object.
    pub fn class(&self) -> Option<&str> {
        self.0.object.as_ref().map(|object| object.class.as_str())
    }

    /// The tag of the dead object.
    pub fn tag(&self) -> Option<&str> {
        self.0.object.as_ref()?.tag.as_deref()
    }

    /// The name of the layer at fault: a module, a source patch or a Rust layer.
    pub fn layer(&self) -> Option<&str> {
        self.0.layer.as_deref()
    }

    /// The name of the mod at fault, if one is. The `Err` of a native body is no mod's fault, even
    /// if it has passed through a mod's override.
    pub fn mod_name(&self) -> Option<&str> {
        match &self.0.fault {
            Fault::Script { owner, .. } => owner.as_deref(),
            _ => None,
        }
    }

    /// The Lua traceback from where the error was raised.
    pub fn traceback(&self) -> Option<&str> {
        self.0.traceback.as_deref()
    }

    /// Every failure, in order, of an operation that goes on after one, such as a broadcast.
    /// A single error lists itself. One that has passed through a script keeps its first 64.
    pub fn failures(&self) -> &[Error] {
        if self.0.failures.is_empty() { std::slice::from_ref(self) } else { &self.0.failures }
    }

    /// The host's error given to [`custom`](Self::custom), if it is an `E`.
    pub fn downcast_ref<E: StdError + 'static>(&self) -> Option<&E> {
        self.failures().iter().find_map(|error| error.0.custom.as_deref()?.downcast_ref())
    }
}

/// What Overlua's own crates need to know about an error beyond its kind, so that they never have
/// to read its message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// One of Lua's allocations has failed.
    OutOfMemory,
    /// Lua's stack has overflowed.
    StackOverflow,
    /// A value that is required is nil.
    MissingValue,
    /// Lua text stops in the middle of an expression or a statement.
    IncompleteInput,
    /// A name refers to a mod that is not loaded.
    MissingMod,
}

/// How Overlua's own crates make and annotate errors.
pub trait ErrorExt: Sized {
    /// An error with a complete message.
    fn new(kind: ErrorKind, message: impl Into<String>) -> Self;
    /// A conversion error whose message, such as `must be an i32`, still lacks its subject.
    fn about_value(predicate: impl fmt::Display) -> Self;
    /// The error for using a dead object.
    fn disposed(id: u64, class: &str, tag: Option<&str>) -> Self;
    /// `Ok` for no failures, and otherwise one error that holds them all.
    fn gather(failures: Vec<Error>) -> Result<()>;
    /// Keeps only the failures that the message lists. A script can raise one error many times
    /// over, which would otherwise multiply them without end.
    fn abridged(self) -> Self;
    /// Puts one step of a path, such as `.weight` or `[3]`, in front of the message.
    fn within(self, step: impl fmt::Display) -> Self;
    /// Puts `context: ` in front of the message.
    fn context(self, context: impl fmt::Display) -> Self;
    /// Adds text to the end of the message.
    fn note(self, note: impl fmt::Display) -> Self;
    /// Adds the file and line, unless the message has them.
    fn located(self, place: impl fmt::Display) -> Self;
    /// Notes the file and line that the message starts with, or has in it.
    fn showing_place(self, place: &str) -> Self;
    /// The file and line that the message shows.
    fn place(&self) -> Option<&str>;
    /// Notes that the message names this mod.
    fn showing_mod(self, name: &str) -> Self;
    /// Whether the message names this mod: in words, or in front of its file.
    fn shows_mod(&self, name: &str) -> bool;
    /// Attaches a value for [`Error::downcast_ref`], and changes neither kind nor message.
    fn carrying(self, value: Arc<dyn StdError + Send + Sync>) -> Self;
    /// Gives it a cause.
    fn because(self, cause: Cause) -> Self;
    /// Whether it has this cause.
    fn is_caused_by(&self, cause: Cause) -> bool;
    /// Names the layer at fault, unless a deeper one is named or a mod is blamed.
    fn in_layer(self, layer: &str) -> Self;
    /// Keeps a traceback, unless a deeper one is kept.
    fn with_traceback(self, traceback: impl Into<String>) -> Self;
}

/// How many failures a message lists, and how many an error keeps while a script holds it.
const MOST_LISTED: usize = 64;

impl ErrorExt for Error {
    #[cold]
    fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            wants_subject: false,
            located: matches!(kind, ErrorKind::Script | ErrorKind::Syntax),
            place: None,
            shown_mods: Vec::new(),
            cause: None,
            object: None,
            layer: None,
            fault: Fault::Unknown,
            is_stop: false,
            is_counted: false,
            traceback: None,
            custom: None,
            failures: Vec::new(),
        }))
    }

    #[cold]
    fn about_value(predicate: impl fmt::Display) -> Self {
        let mut this = Self::new(ErrorKind::Conversion, format!(" {predicate}"));
        this.0.wants_subject = true;
        this
    }

    #[cold]
    fn disposed(id: u64, class: &str, tag: Option<&str>) -> Self {
        let label = tag.map(|tag| format!(" \"{tag}\"")).unwrap_or_default();
        let message = format!("{class}#{id}{label} has been destroyed");
        let mut this = Self::new(ErrorKind::Disposed, message);
        this.0.object = Some(Identity { id, class: class.into(), tag: tag.map(Into::into) });
        this
    }

    fn gather(mut failures: Vec<Error>) -> Result<()> {
        if failures.len() <= 1 {
            return failures.pop().map_or(Ok(()), Err);
        }
        let all: Vec<Error> = failures.iter().flat_map(Error::failures).cloned().collect();
        let mut this = all[0].clone();
        this.0.message = format!("{} failures:", all.len());
        for failure in all.iter().take(MOST_LISTED) {
            this.0.message += "\n- ";
            this.0.message += failure.message();
        }
        if all.len() > MOST_LISTED {
            this.0.message += &format!("\n- and {} more", all.len() - MOST_LISTED);
        }
        this.0.located = true;
        this.0.failures = all;
        Err(this)
    }

    fn abridged(mut self) -> Self {
        self.0.failures.truncate(MOST_LISTED);
        self.0.failures.shrink_to_fit();
        self
    }

    #[cold]
    fn within(mut self, step: impl fmt::Display) -> Self {
        let joint = if self.0.wants_subject { "" } else { ": " };
        self.0.message = format!("{step}{joint}{}", self.0.message);
        self.0.wants_subject = true;
        self
    }

    #[cold]
    fn context(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message.trim_start());
        self.0.wants_subject = false;
        self
    }

    #[cold]
    fn note(mut self, note: impl fmt::Display) -> Self {
        self.0.message = format!("{}{note}", self.0.message);
        self
    }

    #[cold]
    fn located(mut self, place: impl fmt::Display) -> Self {
        if std::mem::replace(&mut self.0.located, true) {
            return self;
        }
        let place = place.to_string();
        self.note(format_args!(" ({place})")).showing_place(&place)
    }

    fn showing_place(mut self, place: &str) -> Self {
        self.0.place.get_or_insert_with(|| place.into());
        self
    }

    fn place(&self) -> Option<&str> {
        self.0.place.as_deref()
    }

    fn showing_mod(mut self, name: &str) -> Self {
        self.0.shown_mods.push(name.into());
        self
    }

    fn shows_mod(&self, name: &str) -> bool {
        self.failures().iter().chain([self]).any(|error| {
            let after_name = error.place().and_then(|place| place.strip_prefix(name));
            after_name.is_some_and(|rest| rest.starts_with(':'))
                || error.0.shown_mods.iter().any(|shown| shown == name)
        })
    }

    fn carrying(mut self, value: Arc<dyn StdError + Send + Sync>) -> Self {
        self.0.custom = Some(value);
        self
    }

    fn because(mut self, cause: Cause) -> Self {
        self.0.cause = Some(cause);
        self
    }

    fn is_caused_by(&self, cause: Cause) -> bool {
        self.0.cause == Some(cause)
    }

    #[cold]
    fn in_layer(mut self, layer: &str) -> Self {
        if self.mod_name().is_none() {
            self.0.layer.get_or_insert_with(|| layer.into());
        }
        self
    }

    #[cold]
    fn with_traceback(mut self, traceback: impl Into<String>) -> Self {
        self.0.traceback.get_or_insert_with(|| traceback.into());
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())?;
        match self.traceback() {
            Some(traceback) if self.0.failures.is_empty() => write!(f, "\n{traceback}"),
            _ => Ok(()),
        }
    }
}

// `main` and `unwrap` print errors with `Debug`, so it has to be readable too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        // The custom error's text is already the message, so the chain goes on below it.
        self.0.custom.as_deref()?.source()
    }
}

/// The candidate that `name` most likely misspells, if one is close.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST: usize = 128;
    if name.len() > LONGEST {
        return None;
    }
    let fold = |text: &str| text.to_lowercase().replace('_', "");
    let folded = fold(name);
    let allowed = match folded.chars().count() {
        0..=3 => 0,
        4..=8 => 1,
        _ => 2,
    };
    candidates
        .into_iter()
        .filter(|candidate| *candidate != name)
        .map(|candidate| (strsim::osa_distance(&folded, &fold(candidate)), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// The end of a "no such name" message: a suggestion, or nothing.
pub fn did_you_mean<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    nearest(name, candidates).map(|near| format!("; did you mean `{near}`?")).unwrap_or_default()
}

/// Turns whatever error a native body returns into an [`Error`], without wrapping one twice.
#[cold]
pub fn failure(error: impl Into<Box<dyn StdError + Send + Sync>>) -> Error {
    match error.into().downcast::<Error>() {
        Ok(error) => *error,
        Err(other) => Error::custom(other),
    }
}
