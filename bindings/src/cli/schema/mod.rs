//! `schema`: everything that scripts can reach, as data.

mod breaking;
mod describe;
pub(super) mod format;

use std::io::Write;
use std::path::Path;

use overlua_reflect::Registry;
use serde::{Deserialize, Serialize};

use super::{Failure, files};
use crate::source::decode_text;

/// Everything in a [`Registry`] that scripts can reach. It is written and read with serde.
///
/// ```
/// use overlua::{cli::Schema, prelude::*};
///
/// #[derive(Class)]
/// struct Door;
///
/// let released = serde_json::to_string(&Schema::of(Registry::new().register::<Door>()?))?;
/// let broken = Schema::of(&Registry::new()).breaking_changes(&serde_json::from_str(&released)?);
/// assert_eq!(broken, ["Door is gone"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Schema(pub(super) format::Document);

impl Schema {
    /// Describes a registry. The order of registration makes no difference.
    pub fn of(registry: &Registry) -> Self {
        Self(describe::document(registry, describe::Results::Declared))
    }

    /// Like [`of`](Self::of), with each function's results as a script gets them.
    pub(super) fn in_lua(registry: &Registry) -> Self {
        Self(describe::document(registry, describe::Results::InLua))
    }

    /// A sentence for each change that can break a script which was written for `old`.
    pub fn breaking_changes(&self, old: &Self) -> Vec<String> {
        breaking::changes(&old.0, &self.0)
    }
}

/// Gives false if something breaks.
pub(super) fn diff(registry: &Registry, old: &Path, out: &mut dyn Write) -> Result<bool, Failure> {
    let name = files::shown(old);
    let bytes = std::fs::read(old).map_err(|error| format!("cannot read {name}: {error}"))?;
    let old = serde_json::from_str(&decode_text(&bytes, &name)?);
    let old = old.map_err(|error| format!("{name} is not a schema: {error}"))?;
    let changes = Schema::of(registry).breaking_changes(&old);
    changes.iter().try_for_each(|change| writeln!(out, "{change}"))?;
    if changes.is_empty() {
        writeln!(out, "nothing breaks scripts that were written for {name}")?;
    }
    Ok(changes.is_empty())
}
