use super::*;

#[test]
fn a_view_keeps_its_owner_and_becomes_a_copy_that_keeps_only_its_contents() {
    let mut host = host();
    host.exec("local owner = node() owner.pack.friends:Add(node()) friends = owner.pack.friends");
    assert_eq!(host.world.collect().unwrap(), 0);
    let owner = host.world.objects::<Node>()[0];
    host.scripts.set_global(&mut host.world, "owner", owner).unwrap();
    host.exec("owner.pack.friends = {} owner = nil");
    assert_eq!(host.world.collect().unwrap(), 1);
    host.exec("assert(IsValid(friends[1])) friends = nil");
    assert_eq!(host.world.collect().unwrap(), 1);
}

#[test]
fn a_shared_in_a_scripts_copy_holds_nothing() {
    let mut host = host();
    host.exec(
        "keeper, part = node(), Spawn(Native.Node, { lifetime = 'counted' })
        keeper.pack.parts:Add(part)
        view, copy = keeper.pack.parts, Copy(keeper.pack)
        inner = copy.parts",
    );
    host.world.flush().unwrap();
    host.exec("assert(IsValid(part)) keeper.pack.parts = {}");
    host.world.flush().unwrap();
    host.exec("assert(not IsValid(part) and view[1] == part and inner[1] == part)");
}
