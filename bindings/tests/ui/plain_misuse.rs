use overlua::overridable;

#[overridable]
async fn fetch() {}

#[overridable]
fn generic<T>(_value: T) {}

#[overridable]
fn anonymous(_value: impl Copy) {}

#[overridable]
fn first(text: &str) -> Option<&str> {
    text.lines().next()
}

#[overridable(hide(count))]
fn owned(count: i32) {}

#[overridable(hide(bd))]
fn misspelt(db: &i32) {}

struct Shop;

impl Shop {
    #[overridable]
    fn alone(&self) {}
}

#[overridable]
impl Shop {
    fn unmarked(&self) {}
}

#[overridable]
impl Default for Shop {
    #[overridable]
    fn default() -> Self {
        Self
    }
}

fn main() {}
