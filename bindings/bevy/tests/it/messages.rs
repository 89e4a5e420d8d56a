//! Messages as events.

use bevy_ecs::message::MessageCursor;

use crate::support::*;

fn read<M: Message + Clone>(app: &App, cursor: &mut MessageCursor<M>) -> Vec<M> {
    cursor.read(app.world().resource::<Messages<M>>()).cloned().collect()
}

#[test]
fn each_side_hears_each_message_once() {
    let mut app = game(&[]);
    let mut cursor = MessageCursor::<Hit>::default();
    let victim = app.world_mut().spawn(Health { hp: 9 }).id();
    app.lua(
        "heard = ''
        local event = overlua.GetMessages().Hit
        event:Add(nil, function(_, hit)
          heard = heard .. hit.amount .. '/' .. hit.victim.Health.hp .. ' '
          if hit.amount == 1 then event:Broadcast{ victim = hit.victim, amount = 2 } end
        end)",
    );
    app.world_mut().write_message(Hit { victim, amount: 1 });
    app.frames(1);
    assert_eq!(read(&app, &mut cursor), [1, 2].map(|amount| Hit { victim, amount }));
    app.frames(3);
    app.lua("assert(heard == '1/9 2/9 ', heard)");
    app.fails("overlua.GetMessages().Hit:Broadcast{ amount = 1 }", ".victim must be an Entity");
    assert_eq!(read(&app, &mut cursor), []);
    app.assert_no_errors();
}

#[test]
fn a_message_without_fields_can_be_answered_in_kind_and_after_clear() {
    let mut app = game(&[]);
    let mut cursor = MessageCursor::<Ping>::default();
    app.lua("ping = overlua.GetMessages().Ping ping:Clear()");
    app.lua("ping:Add(nil, function() if not done then done = true ping:Broadcast{} end end)");
    app.world_mut().write_message(Ping);
    app.frames(1);
    assert_eq!(read(&app, &mut cursor).len(), 2);
}
