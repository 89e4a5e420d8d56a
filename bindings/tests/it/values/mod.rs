//! Structs, enums and containers in Lua.

mod attributes;
mod callbacks;
mod calls;
mod computed;
mod containers;
mod fields;
mod foreign;
mod limits;
mod metatables;
mod model;
mod scalars;
mod types;
mod views;

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::fmt;
use std::ops::{Add, Mul, Neg};
use std::time::Duration;

use overlua::prelude::*;
use overlua::{Bytes, ClassOf, Serde, Value};

use crate::host::{Actor, Host};

#[derive(Reflect, Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
#[reflect(operators(add, mul(i32), rmul(i32), neg, ord), display)]
pub struct Point {
    x: i32,
    y: i32,
}

#[methods]
impl Point {
    #[constant]
    const ORIGIN: Self = Self { x: 0, y: 0 };

    #[function]
    fn new(x: i32, #[default(7)] y: i32) -> Self {
        Self { x, y }
    }

    #[function]
    fn dot(&self, other: &Self) -> i32 {
        self.x * other.x + self.y * other.y
    }

    #[function]
    fn nudge(&mut self, by: Self) {
        *self = *self + by;
    }

    #[function]
    fn split(self) -> (i32, i32) {
        (self.x, self.y)
    }
}

impl Add for Point {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self { x: self.x + other.x, y: self.y + other.y }
    }
}

impl Mul<i32> for Point {
    type Output = Self;
    fn mul(self, by: i32) -> Self {
        Self { x: self.x * by, y: self.y * by }
    }
}

impl Mul<Point> for i32 {
    type Output = Point;
    fn mul(self, point: Point) -> Point {
        point * self
    }
}

impl Neg for Point {
    type Output = Self;
    fn neg(self) -> Self {
        self * -1
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{}, {}>", self.x, self.y)
    }
}

#[derive(Reflect, Debug, Default, PartialEq)]
#[reflect(default)]
pub struct Stats {
    pos: Point,
    speed: f32,
    title: String,
    friend: Option<Handle>,
}

#[derive(Reflect, Debug, PartialEq)]
pub struct Item {
    weight: u32,
    #[reflect(default)]
    marks: Vec<i32>,
}

#[derive(Reflect, Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Team {
    #[default]
    Red,
    Blue,
}

#[methods]
impl Team {
    #[function]
    fn enemy(self) -> Self {
        if self == Self::Red { Self::Blue } else { Self::Red }
    }
}

#[derive(Reflect, Debug, Default, PartialEq)]
pub enum Order {
    #[default]
    Rest,
    Walk(Point),
    Guard {
        post: Point,
        radius: u8,
    },
}

#[derive(Reflect, Default)]
pub struct Tree {
    kids: Vec<Tree>,
}

#[derive(serde::Serialize, serde::Deserialize, Clone, Debug, Default, PartialEq)]
pub struct Config {
    volume: u8,
    keys: BTreeMap<u8, String>,
}

#[derive(Class, Default)]
pub struct Hero {
    #[property]
    stats: Stats,
    #[property(readonly)]
    born: Stats,
    #[property(readonly)]
    relics: Vec<Item>,
    #[property]
    bag: Vec<Item>,
    #[property]
    scores: Vec<i32>,
    #[property]
    queue: VecDeque<Option<i32>>,
    #[property]
    corners: [Point; 2],
    #[property]
    stash: HashMap<String, Item>,
    #[property]
    grid: BTreeMap<(i32, i32), char>,
    #[property]
    foes: HashSet<Team>,
    #[property]
    team: Team,
    #[property]
    order: Order,
    #[property]
    goal: Option<Box<Point>>,
    #[property]
    tree: Tree,
    #[property]
    rest: Duration,
    #[property]
    blob: Bytes,
    #[property]
    wide: Vec<u64>,
    #[property]
    config: Serde<Config>,
    #[property]
    anything: Value,
    #[property]
    summons: ClassOf<Actor>,
    #[property]
    velocity: glam::Vec3,
    #[property]
    facing: glam::Quat,
    #[property]
    cell: glam::IVec2,
}

#[functions]
impl Hero {
    #[overridable]
    fn train(&self, stats: &mut Stats, cost: &mut i32, log: &mut Vec<i32>) -> Result<bool, String> {
        stats.pos.x += 1;
        log.push(*cost);
        *cost *= 2;
        if *cost < 0 { Err("too cheap".into()) } else { Ok(true) }
    }

    #[overridable]
    fn weigh(&self, items: &[Item], stats: &Stats) -> u32 {
        items.iter().map(|item| item.weight).sum::<u32>() + stats.pos.x as u32
    }

    #[function]
    fn range(count: i32) -> Vec<i32> {
        (1..=count).collect()
    }

    #[function]
    fn ends(&self) -> (Point, Team) {
        (self.corners[1], self.team)
    }
}

/// A host with a hero in the global `h`.
fn hero(modules: &[(&str, &str)]) -> (Host, Handle<Hero>) {
    let mut host = Host::with(|registry| registry.register::<Hero>().map(drop), modules);
    let hero = host.spawn::<Hero>("h");
    (host, hero)
}

fn item(weight: u32) -> Item {
    Item { weight, marks: Vec::new() }
}
