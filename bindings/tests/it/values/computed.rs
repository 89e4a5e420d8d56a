//! Properties that a getter and a setter stand for.

use super::*;
use crate::host::says;

#[derive(Reflect, Clone, Copy, Debug, Default, PartialEq)]
struct Spot {
    x: i32,
    y: i32,
}

#[methods]
impl Spot {
    #[function]
    fn swap(&mut self) {
        (self.x, self.y) = (self.y, self.x);
    }
}

#[derive(Class, Default)]
struct Cart {
    at: Spot,
    stops: Vec<Spot>,
    label: String,
    writes: u32,
    rider: Option<Handle>,
}

#[derive(Class, Default)]
struct Wagon {
    #[property]
    wheels: u8,
    #[base]
    cart: Cart,
}

#[functions]
impl Cart {
    /// Where it is.
    #[getter]
    fn pos(&self) -> Spot {
        self.at
    }

    #[setter]
    fn set_pos(&mut self, to: Spot) -> Result<(), String> {
        if to.x < 0 {
            return Err("off the map".into());
        }
        self.at = Spot { x: to.x.min(100), y: to.y };
        self.writes += 1;
        Ok(())
    }

    #[getter]
    fn route(&self) -> &[Spot] {
        &self.stops
    }

    #[setter]
    fn set_route(&mut self, stops: &[Spot]) {
        self.stops = stops.to_vec();
    }

    #[getter]
    fn name(&self) -> &str {
        &self.label
    }

    #[setter]
    fn set_name(mut this: This<Self>, name: String) -> Result<()> {
        let handle = this.handle();
        match &*name {
            "again" => return this.world().set_property(handle, "name", name),
            _ => this.label = name,
        }
        Ok(())
    }

    #[getter]
    fn mirror(&self) -> Spot {
        Spot { x: -self.at.x, y: -self.at.y }
    }

    #[getter]
    fn slope(&self) -> Result<i32, &'static str> {
        self.at.y.checked_div(self.at.x).ok_or("it is upright")
    }

    #[getter]
    fn passenger(&self) -> Option<Handle> {
        self.rider
    }

    #[function]
    fn fall(&mut self) {
        self.at.y -= 1;
    }

    #[function]
    fn nudge(&self, spot: &mut Spot) {
        spot.x += 1;
    }
}

fn wagon() -> (Host, Handle<Wagon>) {
    let mut host = Host::with(|registry| registry.register::<Wagon>().map(drop), &[]);
    let wagon = host.spawn("w");
    (host, wagon)
}

#[test]
fn scripts_and_callers_by_name_reach_the_getter_and_the_setter() {
    let (mut host, wagon) = wagon();
    host.exec("w.pos, w.name = { x = 2, y = 6 }, 'red' assert(w.slope == 3 and w.name == 'red')");
    host.world.set_property(wagon, "pos", Spot { x: 500, y: 1 }).unwrap();
    assert_eq!(host.world.get_property::<Spot>(wagon, "pos").unwrap(), Spot { x: 100, y: 1 });
    host.exec(
        "local child = Spawn('Cart', { parent = w, properties = { name = 'blue' } })
         assert(w:FindChild('blue') == child)",
    );
    let class = host.world.class_of(wagon).unwrap();
    let pos = class.property("pos").unwrap();
    assert!(pos.is_computed() && !pos.is_readonly() && pos.doc() == "Where it is.");
    assert!(class.property("slope").unwrap().is_readonly());
    assert!(!class.property("wheels").unwrap().is_computed());
}

#[test]
fn each_write_to_a_part_goes_through_the_setter_once() {
    let (mut host, wagon) = wagon();
    host.exec(
        "w.pos.x = 500  assert(w.pos.x == 100)
         w.pos:swap()   assert(w.pos.x == 0 and w.pos.y == 100)
         w:nudge(w.pos) assert(w.pos.x == 1)
         w.route:Add{ x = 5, y = 0 }
         table.insert(w.route, { x = 3, y = 0 })
         w.route[2].y = 9
         table.sort(w.route, function(a, b) return a.x < b.x end)",
    );
    let wagon = host.world.get(wagon).unwrap();
    assert_eq!(wagon.writes, 3);
    assert_eq!(wagon.stops, [Spot { x: 3, y: 9 }, Spot { x: 5, y: 0 }]);
}

#[test]
fn a_held_view_never_puts_stale_parts_back() {
    wagon().0.exec(
        "local pos = w.pos
         w:fall() pos.x = 500
         assert(w.pos.y == -1 and pos.y == -1 and pos.x == 100)
         w:fall() w:nudge(pos)
         assert(w.pos.y == -2)",
    );
}

#[test]
fn a_refused_value_changes_nothing() {
    let (mut host, wagon) = wagon();
    host.exec("pos = w.pos");
    host.fails("pos.x = -1", &["off the map"]);
    host.fails("pos.x = 'far'", &["Wagon.pos.x must be an i32"]);
    host.fails("w.pos = 3", &["Wagon.pos must be a Spot"]);
    host.fails("w.slope = 1", &["Wagon.slope is read-only"]);
    host.fails("w.mirror.x = 1", &["Wagon.mirror is read-only"]);
    host.fails("return w.slope", &["Wagon.slope", "it is upright"]);
    host.exec("assert(pos.x == 0)");
    assert_eq!(host.world.get(wagon).unwrap().writes, 0);
    let endless = says(host.world.set_property(wagon, "name", "again"), &[]);
    assert_eq!(endless.kind(), overlua::ErrorKind::Recursion);
    host.world.destroy(wagon).unwrap();
    host.fails("pos.x = 1", &["destroyed"]);
}

#[test]
fn a_computed_property_is_neither_copied_nor_traced() {
    let (mut host, wagon) = wagon();
    host.exec("w.pos.x, w.wheels = 5, 4");
    let copy = host.world.spawn_copy(wagon, overlua::Spawn::new()).unwrap();
    let copy = host.world.get(copy).unwrap();
    assert_eq!((copy.wheels, copy.at.x), (4, 0));

    let managed = overlua::Spawn::new().lifetime(overlua::Lifetime::Managed);
    let rider = host.world.spawn_with(Cart::default(), managed).unwrap();
    host.world.get_mut(wagon).unwrap().rider = Some(rider.erase());
    host.world.collect().unwrap();
    assert!(!host.world.is_alive(rider));
}
