use std::collections::BTreeSet;

use super::*;
use crate::commands::look::Registered;
use crate::commands::testing::{primary, replica};
use crate::config::ServerTlsMode;
use crate::net::LinkError;

#[test]
fn a_url_is_decoded() {
    let target = Target::parse("mysql://a%40b:p%2F%23@ss@DB1/shop?ssl-mode=REQUIRED").unwrap();
    assert_eq!((&*target.user, target.password.as_deref()), ("a@b", Some("p/#@ss")));
    assert_eq!((&*target.address, target.tls.mode), ("db1:3306", ServerTlsMode::Required));
    assert_eq!(Target::parse("mariadb://app@[::1]:3307").unwrap().address, "[::1]:3307");
}

#[test]
fn a_doubtful_url_is_refused() {
    for url in [
        "",
        "db1",
        "app@db1",
        "mysql://db1",
        "mysql://app@",
        "mysql://app@db1:0",
        "mysql://app@db1:99999",
        "postgres://app@db1",
        "mysql://app:12/34@db1",
        "mysql://app:p@ss/word@db1",
        "mysql://app:p@ss?word@db1",
        "mysql://app:p@ss#word@db1",
        "mysql://app:%ff@db1",
        "mysql://app@db1?tls=true",
        "mysql://app@db1?ssl-mode=VERIFY_CA",
        "mysql://app@db1?ssl-ca=ca.pem",
    ] {
        assert!(Target::parse(url).is_err(), "{url}");
    }
}

#[test]
fn a_reported_host_must_be_one_and_loopback_is_the_reporter() {
    let address = |host| candidates::address("db0:3306", host, "3307");
    assert_eq!(address("DB1").unwrap(), "db1:3307");
    assert_eq!(address("fd00::1").unwrap(), "[fd00::1]:3307");
    assert_eq!(address("::ffff:10.0.0.5").unwrap(), "10.0.0.5:3307");
    assert_eq!(address("localhost").unwrap(), "db0:3307");
    assert_eq!(address("127.0.0.1").unwrap(), "db0:3307");
    for host in ["", "a\"\n[[user]]", "a b", "a:1", "a/b", "\x1b[2J"] {
        assert_eq!(address(host), None, "{host}");
    }
    assert_eq!(candidates::client_host("fd00::1:50312"), "fd00::1");
    let hosts = BTreeSet::from(["a".to_owned(), "b".to_owned()]);
    assert_eq!(candidates::paired("db0:3306", &hosts, &["1", "0", "x"]).len(), 2);
}

fn topology() -> Topology {
    let tried = [
        ("10.0.0.1:3306", Ok(primary())),
        ("10.0.0.2:3306", Ok(replica(2))),
        ("db2:3306", Ok(replica(2))),
        ("db3:3306", Ok(replica(3).reporting("Source_Server_Id=2"))),
        ("db4:3306", Err(LinkError::Unusable("no\n[[user]]\x1b".into()))),
        ("10.0.0.9:3306", Err(LinkError::passing("only a guess"))),
    ];
    let registered = [("2", "db2"), ("4", "db4"), ("5", "")].map(|(id, host)| Registered {
        id: id.into(),
        host: host.into(),
        port: "3306".into(),
    });
    let (primary, look) = ("db0:3306".into(), primary());
    let mut topology = Topology { primary, look, replicas: vec![], left_out: vec![], gap: None };
    topology.sort_out(&tried.map(|(own, look)| (own.into(), look)).into(), Some(&registered), &[]);
    topology
}

#[test]
fn only_direct_replicas_are_kept_and_each_once() {
    let topology = topology();
    assert_eq!(topology.replicas, ["10.0.0.2:3306"]);
    let left_out: Vec<_> = topology.left_out.iter().map(|(address, _)| address).collect();
    assert_eq!(left_out, ["db3:3306", "db4:3306"]);
    assert!(topology.gap.unwrap().contains("1 replica more"));
}

#[test]
fn the_file_loads_whatever_the_names_and_passwords_hold() {
    for value in ["", "a\"b'c\\d", "two\nlines'''\"\"\"", "größe\x1b\x7f", "{ env = 'X' }"] {
        let password = Password { value: value.into(), origin: None };
        let draft = Draft {
            target: Target::parse("mysql://app@db0?ssl-mode=disabled").unwrap(),
            topology: topology(),
            monitor: Entry::generate("sluice").unwrap(),
            user: Entry { name: "a\"b".into(), password },
            sql: Vec::new(),
            admin_token: generate_admin_token().unwrap(),
        };
        let config = Config::parse(&draft.text(), "my file.toml".as_ref()).unwrap();
        assert_eq!(config.users, [draft.user.account()]);
        assert_eq!((config.replicas.len(), config.server_tls.mode), (1, ServerTlsMode::Off));
        assert!(draft.monitor.is_generated() && !draft.user.is_generated());
        let admin = config.admin.as_ref().unwrap();
        assert!(admin.listen.ip().is_loopback());
        assert_eq!(admin.token.as_ref().unwrap().expose(), draft.admin_token.as_bytes());
        assert!(
            draft.admin_token.len() == 32
                && Ok(&draft.admin_token) != generate_admin_token().as_ref()
        );
        let steps = steps::describe(&draft, &config);
        assert!(!steps.contains(&draft.admin_token), "{steps}");
        assert!(steps.contains("sluice status --config 'my file.toml'"), "{steps}");
        assert!(steps.contains("sluice check --config 'my file.toml'") && !steps.contains('\x1b'));
    }
}
