//! Bevy's clocks.

use std::time::Duration;

use bevy_time::{Time, TimePlugin, TimeUpdateStrategy, Virtual};

use crate::support::*;

#[test]
fn timers_and_update_follow_virtual_and_real_time() {
    let mut app =
        game(&[("clock.lua", "return { update = function(_, dt) elapsed = elapsed + dt end }")]);
    let frame = TimeUpdateStrategy::ManualDuration(Duration::from_millis(125));
    app.add_plugins(TimePlugin).insert_resource(frame);
    app.frames(1);
    app.world_mut().spawn(Script::new("clock"));
    app.lua(
        "elapsed, runs = 0, { game = 0, real = 0 }
        for clock in pairs(runs) do
          local function count() runs[clock] = runs[clock] + 1 end
          Timer.Start{ duration = 0.25, iterations = math.huge, clock = clock, callback = count }
        end",
    );
    app.frames(4);
    app.lua("assert(runs.game == 2 and runs.real == 2 and elapsed == 0.5)");
    app.world_mut().resource_mut::<Time<Virtual>>().pause();
    app.frames(4);
    app.lua("assert(runs.game == 2 and runs.real == 4 and elapsed == 0.5)");
    let mut time = app.world_mut().resource_mut::<Time<Virtual>>();
    time.unpause();
    time.set_relative_speed(2.0);
    app.frames(4);
    app.lua("assert(runs.game == 6 and runs.real == 6 and elapsed == 1.5)");
    app.assert_no_errors();
}
