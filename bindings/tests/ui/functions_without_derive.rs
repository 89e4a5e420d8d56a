use overlua::prelude::*;
use overlua::{ClassBuilder, Describe};

struct Lamp;

impl Describe for Lamp {
    const CLASS_NAME: &'static str = "Lamp";

    fn members(_: &mut ClassBuilder<Self>) {}
}

#[functions]
impl Lamp {
    #[overridable]
    fn label(&self) -> String {
        "lamp".into()
    }
}

fn main() {}
