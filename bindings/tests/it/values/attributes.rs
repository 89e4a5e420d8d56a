//! The options of `#[derive(Reflect)]`, as scripts see them.

use std::ops::{Div, Rem, Sub};

use super::*;

#[derive(Reflect, Debug, Default, PartialEq)]
#[reflect(transparent)]
struct Gold(u32);

#[derive(Reflect, Clone, Copy, Debug, Default, PartialEq)]
#[reflect(name = "Turn", operators(sub, div(i32), rem(i32)))]
struct Angle {
    degrees: i32,
}

impl Sub for Angle {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self { degrees: self.degrees - other.degrees }
    }
}

impl Div<i32> for Angle {
    type Output = Self;
    fn div(self, by: i32) -> Self {
        Self { degrees: self.degrees / by }
    }
}

impl Rem<i32> for Angle {
    type Output = Self;
    fn rem(self, by: i32) -> Self {
        Self { degrees: self.degrees % by }
    }
}

#[derive(Reflect, Debug, Default, PartialEq)]
struct Purse {
    gold: Gold,
    #[reflect(default = 3)]
    pockets: u8,
    #[reflect(skip)]
    secret: u8,
}

#[derive(Class, Default)]
struct Trader {
    #[property]
    purse: Purse,
    #[property]
    facing: Angle,
}

#[functions]
impl Trader {
    #[overridable]
    fn turn(&self, team: &mut Team, goal: &mut Option<Point>, name: &mut String) {
        (*team, *goal) = (team.enemy(), goal.xor(Some(Point::ORIGIN)));
        name.push('!');
    }
}

fn trader(modules: &[(&str, &str)]) -> (Host, Handle<Trader>) {
    let mut host = Host::with(|registry| registry.register::<Trader>().map(drop), modules);
    let trader = host.spawn::<Trader>("trader");
    (host, trader)
}

#[test]
fn a_renamed_struct_has_its_declared_operators() {
    let (mut host, trader) = trader(&[]);
    host.exec("trader.facing = (Native.Turn(1000) - { degrees = 200 }) / 2 % 360");
    assert_eq!(host.world.get(trader).unwrap().facing.degrees, 40);
    host.fails("return Native.Angle", &["Native has no `Angle`"]);
    host.fails("return trader.facing < trader.facing", &["Turn"]);
}

#[test]
fn a_transparent_field_is_its_content_a_default_fills_in_and_a_skipped_field_is_hidden() {
    let (mut host, trader) = trader(&[]);
    host.exec("trader.purse = { gold = 5 } trader.purse.gold = trader.purse.gold + 1");
    host.world.get_mut(trader).unwrap().purse.secret = 9;
    host.exec(
        "assert(trader.purse == Native.Purse{ gold = 6 } and ToTable(trader.purse).secret == nil)",
    );
    host.exec("trader.purse = Copy(trader.purse)");
    host.fails("return trader.purse.secret", &["no field `secret`"]);
    host.fails("trader.purse = { gold = 1, secret = 1 }", &["no field `secret`"]);
    assert_eq!(
        host.world.get(trader).unwrap().purse,
        Purse { gold: Gold(6), pockets: 3, secret: 9 }
    );
}

#[test]
fn a_mutable_enum_option_or_string_comes_back_as_a_further_result() {
    let text = "function M:turn(team, goal, name)
          if name == 'forgetful' then return team end
          return M.Super.turn(self, team, goal, name .. '?')
        end";
    let (mut host, trader) = trader(&[("m", &crate::host::module(text))]);
    host.exec(
        "local team, goal, name = trader:turn('Red', nil, '')
         assert(team == 'Blue' and goal.x == 0 and name == '!')",
    );
    host.bind::<Trader>("m");
    let (mut team, mut goal, mut name) = (Team::Red, Some(Point::ORIGIN), String::new());
    let mut this = host.world.get_mut(trader).unwrap();
    this.turn(&mut team, &mut goal, &mut name).unwrap();
    assert_eq!((team, goal, &*name), (Team::Blue, None, "?!"));
    crate::host::says(this.turn(&mut team, &mut goal, &mut "forgetful".into()), &["result 2"]);
}
