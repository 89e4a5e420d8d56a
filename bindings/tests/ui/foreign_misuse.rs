use overlua::{Class, functions};

mod ecs {
    pub struct World;
}

#[derive(Class)]
struct Server {
    #[property]
    address: std::net::IpAddr,
}

#[functions]
impl Server {
    #[function]
    fn count(_world: &mut ecs::World) {}
}

#[derive(Class)]
struct Client;

#[functions]
impl Client {
    #[function]
    fn join(&self, _world: &mut ecs::World) {}
}

fn main() {}
