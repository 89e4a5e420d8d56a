//! Whose account a listener, timer or task runs on.

use std::rc::Rc;

use super::{Account, Author, Scope, Scopes, Script};

/// Who answers for a subscription's function.
#[derive(Clone)]
pub(crate) struct Answerer {
    /// The module that its failures count against, and that it is suspended with.
    pub(super) module: Option<Rc<Script>>,
    pub(super) payer: Option<Rc<Account>>,
}

impl Answerer {
    /// For a function that is written in `script`. `other` gives the module that answers if that
    /// script does not.
    pub(super) fn new(
        scopes: &Scopes,
        maker: &Scope,
        script: Option<&Rc<Script>>,
        other: impl FnOnce() -> Option<Rc<Script>>,
    ) -> Self {
        let author = script.and_then(|script| script.owner());
        // A mod answers for any function that it starts. The host does not, for a mod's.
        let answers = |script: &Rc<Script>| maker.name().is_none() || script.is_of(maker);
        Self {
            module: script.cloned().filter(answers).or_else(|| other().filter(answers)),
            payer: scopes.accounts.find(author.or(maker.name().map(|name| &**name))),
        }
    }

    /// Whose failure it is if the function fails.
    pub(crate) fn author(&self) -> Author<'_> {
        let payer = self.payer.as_ref().and_then(|account| account.name());
        self.module
            .as_ref()
            .map_or(Author { module: None, owner: payer.map(|name| &**name) }, Author::from)
    }
}
