use overlua::{Class, functions};

#[derive(Class)]
struct Cart;

#[functions]
impl Cart {
    #[getter]
    fn speed(&mut self) -> i32 {
        1
    }
}

#[functions]
impl Cart {
    #[setter]
    fn set_speed(&mut self, _speed: i32) {}
}

#[functions]
impl Cart {
    #[getter]
    #[overridable]
    fn speed(&self) -> i32 {
        1
    }
}

fn main() {}
