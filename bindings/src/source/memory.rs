//! Scripts held in memory.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::{fmt, io};

use super::Source;

/// Scripts held in memory, for embedded scripts and for tests.
///
/// Clones share their contents, so a clone that is kept can change what the next load reads.
///
/// ```
/// use overlua::{MemorySource, Source};
///
/// let files = MemorySource::new().with("ai/elite.lua", "return {}");
/// files.clone().set("ai/coward.lua", "return {}");
/// assert_eq!(files.list()?, ["ai/coward.lua", "ai/elite.lua"]);
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct MemorySource {
    files: Rc<RefCell<BTreeMap<String, Vec<u8>>>>,
}

impl MemorySource {
    /// A source with no files.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a file at a path such as `actors/goblin.lua`.
    #[must_use]
    pub fn with(self, path: impl Into<String>, text: impl Into<Vec<u8>>) -> Self {
        self.set(path, text);
        self
    }

    /// Adds or replaces a file.
    pub fn set(&self, path: impl Into<String>, text: impl Into<Vec<u8>>) {
        let (path, text) = (path.into(), text.into());
        self.files.borrow_mut().insert(path, text);
    }

    /// Removes a file, and tells whether it was there.
    pub fn remove(&self, path: &str) -> bool {
        self.files.borrow_mut().remove(path).is_some()
    }
}

impl Source for MemorySource {
    fn read(&self, path: &str) -> io::Result<Option<Vec<u8>>> {
        Ok(self.files.borrow().get(path).cloned())
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.files.borrow().keys().filter(|path| path.ends_with(".lua")).cloned().collect())
    }
}

impl fmt::Debug for MemorySource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("MemorySource").field(&self.files.borrow().keys()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clones_see_each_others_changes() {
        let first = MemorySource::new().with("a.lua", "1").with("mod.json", "{}");
        let second = first.clone();
        second.set("a.lua", "2");
        assert_eq!(first.read("a.lua").unwrap().unwrap(), b"2");
        assert_eq!(first.list().unwrap(), ["a.lua"]);
        assert!(first.remove("a.lua"));
        assert!(!first.remove("a.lua"));
        assert_eq!(second.read("a.lua").unwrap(), None);
    }
}
