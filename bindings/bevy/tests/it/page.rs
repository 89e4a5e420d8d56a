//! The samples in `docs/bevy.md`.

/// They are excerpts of code that runs, since a doctest of its own would link Bevy once more for each.
#[test]
fn each_sample_on_the_page_is_from_the_example_or_a_test() {
    let squeeze = |text: &str| text.split_whitespace().collect::<String>();
    let sources = [
        include_str!("../../examples/skirmish/main.rs"),
        include_str!("../../examples/skirmish/game.rs"),
        include_str!("../../examples/skirmish/mods/veterans/mod.json"),
        include_str!("../../examples/skirmish/mods/veterans/combat.lua"),
        include_str!("../../examples/skirmish/mods/veterans/healer.lua"),
        include_str!("../../examples/skirmish/mods/veterans/systems.lua"),
        include_str!("saves.rs"),
        include_str!("tools.rs"),
    ];
    let sources = squeeze(&sources.concat());
    let blocks = include_str!("../../../../docs/bevy.md").split("```").skip(1).step_by(2);
    let samples: Vec<_> =
        blocks.filter_map(|it| it.split_once('\n')).filter(|it| it.0 != "sh").collect();
    assert!(samples.len() > 5);
    for excerpt in samples.iter().flat_map(|(_, text)| text.split("\n\n")) {
        assert!(sources.contains(&squeeze(excerpt)), "{excerpt}");
    }
}
