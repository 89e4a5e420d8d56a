use overlua::prelude::*;

#[derive(Class)]
struct Door {}

#[functions]
impl Door {
    #[function]
    async fn borrows_self(&mut self) {}
}

#[functions]
impl Door {
    #[function]
    async fn borrows_text(text: &str) {}
}

#[functions]
impl Door {
    #[overridable]
    fn overridable(&self) -> overlua::Latent<i32> {
        overlua::Latent::pending().0
    }
}

#[functions]
impl Door {
    #[function]
    fn not_async(this: overlua::AsyncThis<Self>) {}
}

fn main() {}
