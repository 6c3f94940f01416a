use crate::cluster::{Setup, SetupError};
use crate::config::Config;

/// The first of `hosts` is the primary.
fn config(hosts: &str, users: &str) -> Config {
    let mut text = "monitor = { user = 'm', password = 'p' }\n".to_owned();
    for (place, host) in hosts.split(' ').enumerate() {
        text += &match place {
            0 => format!("[primary]\naddress = '{host}'\n"),
            _ => format!("[[replica]]\nname = 'r{place}'\naddress = '{host}'\n"),
        };
    }
    for (name, password) in users.split(' ').map(|user| user.split_once(':').unwrap()) {
        text += &format!("[[user]]\nname = '{name}'\npassword = '{password}'\n");
    }
    Config::parse(&text, "config.toml".as_ref()).unwrap()
}

fn hosts(setup: &Setup) -> String {
    let host = |server| setup.address(server).unwrap().strip_suffix(":3306").unwrap();
    setup.servers().map(host).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_reload_keeps_a_promotion_unless_the_file_names_another_primary() {
    let promoted = Setup::new(config("a b c", "u:p")).unwrap().promoted(2);
    assert_eq!((&*hosts(&promoted), promoted.name(2)), ("c b a", "r2"));
    let reloaded = |hosts| promoted.reloaded(config(hosts, "u:p"));
    assert_eq!(hosts(&reloaded("a b c").unwrap()), "c b a");
    assert_eq!(hosts(&reloaded("a d c").unwrap()), "c d a");
    assert_eq!(hosts(&reloaded("c a b").unwrap()), "c a b");
    assert_eq!(hosts(&reloaded("b a c").unwrap()), "b a c");
    assert!(matches!(reloaded("a b"), Err(SetupError::PrimaryDropped(host)) if host == "c:3306"));
}

#[test]
fn a_user_keeps_its_id_wherever_it_moves_in_the_file() {
    let first = Setup::new(config("a", "ann:1 bob:2")).unwrap();
    let [ann, bob] = [b"ann", b"bob"].map(|name| first.user_named(name).unwrap());
    let second = first.reloaded(config("a", "cy:3 bob:2")).unwrap();
    assert_eq!((second.user_named(b"ann"), second.account(ann)), (None, None));
    assert_eq!((second.user_named(b"bob"), second.place_of(bob)), (Some(bob), Some(1)));
    assert!(![ann, bob].contains(&second.user_named(b"cy").unwrap()));
    assert_eq!(second.reloaded(config("a", "ann:4")).unwrap().user_named(b"ann"), Some(ann));
}

#[test]
fn only_a_changed_or_removed_account_costs_the_pool() {
    let first = Setup::new(config("a", "ann:1 bob:2")).unwrap();
    let keeps = |users| first.reloaded(config("a", users)).unwrap().keeps_logins_of(&first);
    assert!(keeps("cy:3 bob:2 ann:1"));
    assert!(!keeps("ann:1") && !keeps("ann:1 bob:9"));
}
