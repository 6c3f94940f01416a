//! redis-py and redis-cli, which `scripts/test` installs. `PYTHON` names an interpreter that has
//! redis-py.

use std::env;
use std::process::Command;

use sluice_lab::{Lease, Port};

use super::rig::{PASSWORD, Redis, section};
use crate::filter::rig::{Rig, table};
use crate::support::PATIENT;

/// `check` is given the number of a port on which `shop.t.k` holds `ann` and `bob`.
fn with_port(check: impl FnOnce(&str)) {
    let cluster = Lease::shared(&table("t", "VARCHAR(20)", &["'ann'", "'bob'"]));
    let port = Port::free();
    let config = format!("{PATIENT}{}", section("127.0.0.1", &port, PASSWORD));
    let _rig = Rig::start_with(&cluster, "t", &config);
    let mut redis = Redis::connect(&port);
    assert_eq!(redis.ask("AUTH sesame"), "+OK");
    redis.await_absent("t", "eve");
    check(&port.number().to_string());
}

#[track_caller]
fn output(command: &mut Command) -> String {
    let output = (command.output())
        .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}. Use scripts/test"));
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {errors}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn redis_py() {
    with_port(|port| {
        let mut python = Command::new(env::var_os("PYTHON").unwrap_or("python3".into()));
        python.args(["-c", include_str!("redis_py.py"), port]);
        assert_eq!(output(&mut python), "RESP2 passed\nRESP3 passed\n");
    });
}

#[test]
fn redis_cli() {
    with_port(|port| {
        let cli = |words: &str| {
            let mut cli = Command::new("redis-cli");
            cli.env("REDISCLI_AUTH", "sesame").args(["-h", "127.0.0.1", "-p", port, "--no-raw"]);
            output(cli.args(words.split(' ')))
        };
        assert_eq!(cli("-n 2 BF.MEXISTS shop.t.k ann eve"), "1) (integer) 1\n2) (integer) 0\n");
        assert_eq!(cli("--user default BF.CARD shop.t.k"), "(integer) 2\n");
        assert!(cli("BF.ADD shop.t.k eve").starts_with("(error) ERR keys come from the table"));
    });
}
