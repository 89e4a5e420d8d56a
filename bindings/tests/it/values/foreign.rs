//! Types of other crates, and living beside another derive.

use std::borrow::Cow;
use std::net::IpAddr;
use std::num::NonZero;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use overlua::OpaqueType;
use smallvec::SmallVec;

use super::*;

#[derive(Reflect, Default)]
#[reflect(Component, Default)]
struct Tag {
    #[overlua(default = 3)]
    #[reflect(ignore)]
    level: i32,
    text: Arc<String>,
}

#[derive(Reflect, Default)]
#[overlua]
#[reflect(Component)]
struct Plain(i32);

#[derive(Class, Default)]
struct Config {
    #[property]
    boxed: Box<str>,
    #[property]
    shared: Arc<str>,
    #[property]
    counted: Rc<str>,
    #[property]
    cow: Cow<'static, str>,
    #[property]
    path: PathBuf,
    #[property]
    port: Option<NonZero<u16>>,
    #[property]
    small: SmallVec<[i32; 2]>,
    #[property(serde)]
    address: Option<IpAddr>,
    #[property]
    title: Arc<String>,
    #[property]
    levels: Arc<Vec<i32>>,
    #[property]
    ranks: HashMap<Rc<String>, i32>,
    #[property]
    tag: Tag,
    #[property]
    plain: Plain,
}

fn config() -> (Host, Handle<Config>) {
    let mut host = Host::with(|registry| registry.register::<Config>().map(drop), &[]);
    let config = host.spawn("c");
    (host, config)
}

#[test]
fn each_kind_of_text_is_a_string() {
    let (mut host, config) = config();
    for name in ["boxed", "shared", "counted", "cow", "path", "title"] {
        host.exec(&format!("assert(c.{name} == '') c.{name} = 'é/b' assert(c.{name} == 'é/b')"));
        host.fails(&format!("c.{name} = 1"), &[&format!("Config.{name} must be a string")]);
        assert_eq!(host.world.get_property::<String>(config, name).unwrap(), "é/b");
    }
    #[cfg(unix)]
    host.exec("c.path = '\\255' assert(c.path == '\\255')");
}

#[test]
fn numbers_lists_and_serde_keep_their_rust_types() {
    let (mut host, config) = config();
    host.exec("c.port, c.small, c.address = 80, { 1, 2 }, '::1' c.small:Add(3) c.small:Remove(1)");
    host.fails("c.port = 0", &["Config.port must be a NonZero<u16>, got 0"]);
    host.fails("c.address = 'nowhere'", &["Config.address"]);
    host.exec("assert(c.port == 80 and #c.small == 2 and c.address == '::1')");
    let config = host.world.get(config).unwrap();
    assert_eq!(config.small[..], [2, 3]);
    assert!(config.address.unwrap().is_loopback());
}

#[test]
fn a_shared_list_is_read_only_and_can_be_replaced() {
    let (mut host, config) = config();
    host.exec(
        "c.levels = { 4, 5 } c.levels = c.levels assert(#c.levels == 2 and c.levels[2] == 5)",
    );
    host.fails("c.levels[1] = 0", &["read-only", "`Copy`"]);
    host.exec("local levels = Copy(c.levels) levels:Add(6) c.levels = levels");
    assert_eq!(host.world.get_property::<Vec<u8>>(config, "levels").unwrap(), [4, 5, 6]);
    host.world.set_property(config, "levels", Arc::new(vec![7])).unwrap();
    let levels = host.world.get_property::<Value>(config, "levels").unwrap();
    assert_eq!(levels, Value::List(vec![Value::Int(7)]));
}

#[test]
fn shared_text_compares_and_sorts_by_its_contents() {
    config().0.exec(
        "c.tag = { text = 'a' }
         assert(c.tag == Native.Tag{ text = 'a' } and ToTable(c.tag).text == 'a')
         c.ranks = { d = 4, b = 2, a = 1, c = 3 }
         local names = ''
         for name in pairs(c.ranks) do names = names .. name end
         assert(names == 'abcd' and c.ranks.c == 3)",
    );
}

#[test]
fn a_type_with_overlua_options_leaves_reflect_alone() {
    config().0.exec("c.tag, c.plain = { text = '' }, { 2 } assert(c.tag.level == 3)");
}

#[test]
fn a_list_that_the_host_exports_stays_opaque_behind_a_pointer() {
    let export = |registry: &mut Registry| {
        registry.register::<Config>()?.export_type(OpaqueType::<Vec<i32>>::new("Levels")).map(drop)
    };
    let mut host = Host::with(export, &[]);
    host.spawn::<Config>("c");
    host.exec("assert(rawequal(c.levels, c.levels)) c.levels = c.levels");
    host.fails("c.levels = { 1 }", &["must be a Levels"]);
}
