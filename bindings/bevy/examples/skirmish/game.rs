//! An ordinary Bevy game. Its only signs of Overlua are one attribute and one `overridable`.

use bevy_app::prelude::*;
use bevy_ecs::prelude::*;
use bevy_reflect::Reflect;
use overlua_bevy::IntoOverridable;

#[derive(Component, Reflect)]
pub struct Fighter {
    pub name: String,
    pub power: i32,
    pub armor: i32,
}

#[derive(Component, Reflect)]
pub struct Health {
    pub hp: i32,
}

#[derive(Component, Reflect)]
pub struct Target(pub Entity);

#[derive(Resource, Reflect, Default)]
pub struct Battle {
    pub round: u32,
    pub log: Vec<String>,
}

#[derive(Message, Reflect)]
pub struct Died {
    pub name: String,
    pub killer: Entity,
}

pub fn plugin(app: &mut App) {
    let round = (count_round, resolve_attacks.overridable("resolve_attacks"), bury).chain();
    app.init_resource::<Battle>()
        .add_message::<Died>()
        .add_systems(Startup, muster)
        .add_systems(Update, round);
}

#[overlua::overridable(group = "combat")]
fn damage(power: i32, armor: i32) -> i32 {
    (power - armor).max(1)
}

fn muster(mut commands: Commands) {
    let mut fighter = |name: &str, power, armor, hp| {
        commands.spawn((Fighter { name: name.into(), power, armor }, Health { hp })).id()
    };
    let knight = fighter("Knight", 7, 3, 30);
    let ogre = fighter("Ogre", 9, 2, 34);
    commands.entity(knight).insert(Target(ogre));
    commands.entity(ogre).insert(Target(knight));
}

fn count_round(mut battle: ResMut<Battle>) {
    battle.round += 1;
}

fn resolve_attacks(
    attackers: Query<(&Fighter, &Target)>,
    mut victims: Query<(&Fighter, &mut Health)>,
) {
    for (attacker, target) in &attackers {
        if let Ok((victim, mut health)) = victims.get_mut(target.0) {
            health.hp -= damage(attacker.power, victim.armor);
        }
    }
}

fn bury(
    fighters: Query<(Entity, &Fighter, &Health, &Target)>,
    mut battle: ResMut<Battle>,
    mut deaths: MessageWriter<Died>,
    mut commands: Commands,
) {
    for (entity, fighter, _, target) in fighters.iter().filter(|(_, _, health, _)| health.hp <= 0) {
        let line = format!("{} falls in round {}", fighter.name, battle.round);
        battle.log.push(line);
        deaths.write(Died { name: fighter.name.clone(), killer: target.0 });
        commands.entity(entity).despawn();
    }
}

/// Plays twelve rounds, and gives the log and the survivors.
pub fn play(app: &mut App) -> Vec<String> {
    (0..12).for_each(|_| app.update());
    let world = app.world_mut();
    let mut lines = world.resource::<Battle>().log.clone();
    let mut survivors = world.query::<(&Fighter, &Health)>();
    let line =
        |(fighter, health): (&Fighter, &Health)| format!("{} has {} hp", fighter.name, health.hp);
    lines.extend(survivors.iter(world).map(line));
    lines
}
