use std::time::Duration;

use overlua::prelude::*;

use crate::heap;
use crate::host::{Actor, ActorFunctions, Host, module};

/// Applies, calls and restores a patch under each of these numbers.
fn churn(host: &mut Host, numbers: std::ops::Range<i32>) {
    let actor = host.spawn::<Actor>("actor");
    let text = module(
        "M.State = { back = function() return M end }
        function M:Initialize() M.Data(self).seen = true end
        function M:armor() return M.Super.armor(self) + self.Super.armor(self) end",
    );
    for number in numbers {
        let patch = Patch::source(format!("fix-{number}"), &text);
        let layer = host.scripts.patch_with::<Actor>(&mut host.world, patch).unwrap();
        assert_eq!(host.world.get_mut(actor).unwrap().armor().unwrap(), 2);
        layer.restore(&mut host.world).unwrap();
        if number % 16 == 15 {
            host.exec("collectgarbage() collectgarbage()");
        }
    }
    host.world.destroy(actor).unwrap();
}

#[test]
fn restored_patches_with_distinct_names_leave_nothing() {
    let mut host = Host::new(&[]);
    host.exec("if jit then jit.off() end");
    churn(&mut host, 0..320);
    let before = heap::bytes();
    churn(&mut host, 320..1280);
    let each = (heap::bytes() - before) / 960;
    assert!(each < 50, "each patch has left {each} bytes");
}

#[test]
fn a_waiting_call_into_a_restored_patch_outlasts_any_number_of_others() {
    for link in ["M", "self"] {
        let mut host = Host::new(&[]);
        host.spawn::<Actor>("waiter");
        let text = module(&format!(
            "function M:trail() Task.Wait(1) return 'late ' .. {link}.Super.trail(self) end"
        ));
        let patch = Patch::source("slow", text);
        let layer = host.scripts.patch_with::<Actor>(&mut host.world, patch).unwrap();
        host.exec("Task.Start(nil, function() print(waiter:trail()) end)");
        layer.restore(&mut host.world).unwrap();
        churn(&mut host, 0..100);
        host.scripts.tick(&mut host.world, Duration::from_secs(1)).unwrap();
        assert_eq!(host.printed(), ["late Actor"]);
    }
}
