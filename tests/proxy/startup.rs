//! Starting, stopping, and what the log says.

use std::net::TcpListener;
use std::process::Command;

use sluice_lab::mysql::Conn;
use sluice_lab::mysql::prelude::Queryable;
use sluice_lab::{APP, Account, Lease, MONITOR, Port, Proxy, Relay, Signal, Sql};

use crate::support::*;

/// A configuration whose primary is a port on which nothing listens.
fn absent_primary(port: &Port) -> String {
    format!(
        "[primary]\naddress = '127.0.0.1:{}'\n[monitor]\nuser = 'sluice'\npassword = 'hush'\n\
         [[user]]\nname = 'app'\npassword = 'hush'\n",
        port.number()
    )
}

#[test]
fn a_bad_configuration_is_named_by_file_line_and_key() {
    let primary = Port::free();
    let mut proxy = Proxy::launch(SLUICE, &(absent_primary(&primary) + "pasword = 'hush'"));
    assert_eq!(proxy.await_exit().code(), Some(1));
    let log = proxy.log();
    assert!(log.starts_with(&format!("sluice: {}:10: ", proxy.config_path().display())), "{log}");
    assert!(log.contains("pasword") && !log.contains("hush"), "{log}");
    assert_eq!(log.lines().count(), 1, "{log}");
}

#[test]
fn a_missing_configuration_is_named() {
    let empty = tempfile::tempdir().unwrap();
    let output = Command::new(SLUICE).current_dir(&empty).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(message.starts_with("sluice: config.toml: cannot read the file"), "{message}");
}

#[test]
fn the_log_escapes_what_a_server_says_and_leaves_out_the_parser() {
    let (cluster, port) = (Lease::shared(&tables("item")), Port::free());
    let config = format!(
        "listen = '127.0.0.1:{}'\n{}\n[[filter]]\ntable = \"shop.a\\u202Eb\\nc\"\ncolumn = 'id'\n",
        port.number(),
        cluster.config()
    );
    let mut proxy = Proxy::launch_on(port, SLUICE, &config, "debug");
    proxy.await_login();
    await_logged(&proxy, &["the filter is not answering", r"Table 'shop.a\u{202e}b\nc'"]);
    Conn::new(proxy.options()).unwrap().run("SELECT n + 1 FROM shop.item");
    let log = proxy.log();
    assert!(!log.contains('\u{202e}') && !log.contains("sqlparser"), "{log}");
}

#[test]
fn a_busy_port_is_an_error() {
    let (port, primary) = (Port::free(), Port::free());
    let address = format!("127.0.0.1:{}", port.number());
    let _occupant = TcpListener::bind(&address).unwrap();
    let config = format!("listen = '{address}'\n{}", absent_primary(&primary));
    let mut proxy = Proxy::launch_on(port, SLUICE, &config, "info");
    assert_eq!(proxy.await_exit().code(), Some(1));
    assert!(proxy.log().contains(&format!("cannot listen on {address}")));
}

#[test]
fn a_signal_ends_it_cleanly() {
    let primary = Port::free();
    for signal in [Signal::TERM, Signal::INT] {
        let mut proxy = Proxy::launch(SLUICE, &absent_primary(&primary));
        await_logged(&proxy, &["cannot monitor the primary"]);
        proxy.signal(signal);
        assert_eq!(proxy.await_exit().code(), Some(0));
    }
}

#[test]
fn clients_are_told_when_the_primary_has_never_been_reached() {
    let primary = Port::free();
    let proxy = Proxy::launch(SLUICE, &absent_primary(&primary));
    await_logged(&proxy, &["ERROR", "cannot monitor the primary", &primary.number().to_string()]);
    let error = Conn::new(proxy.options()).unwrap_err().to_string();
    assert!(error.contains("not yet been able to monitor the primary"), "{error}");
    assert_eq!(logged(&proxy, &["ERROR"]).len(), 1);
}

#[test]
fn it_may_start_before_the_primary() {
    let (cluster, port) = (Lease::shared(&tables("item")), Port::free());
    let address = format!("127.0.0.1:{}", port.number());
    let config = cluster.config().replace(&cluster.primary().address(), &address);
    let mut proxy = Proxy::launch(SLUICE, &config);
    await_logged(&proxy, &["cannot monitor the primary"]);
    let _relay = Relay::start(port, cluster.primary());
    proxy.await_login();
    let mut reader = Reader::with(&cluster, log_in(&proxy, APP));
    reader.client.run("UPDATE item SET n = 1");
    reader.await_replica(ITEM, 1);
}

#[test]
fn a_wrong_monitor_password_is_reported_and_not_shown() {
    let cluster = Lease::shared("DO 0");
    let proxy = Proxy::launch(SLUICE, &cluster.config().replace(MONITOR.password, "mistyped"));
    await_logged(&proxy, &["ERROR", "cannot monitor the primary", "Access denied", "'sluice'"]);
    await_logged(&proxy, &["gets no reads", "replica2", "Access denied"]);
    assert!(!proxy.log().contains("mistyped"));
}

#[test]
fn the_most_verbose_log_has_no_secrets() {
    let (cluster, port) = (Lease::shared(&(tables("item") + ADD_ADMIN)), Port::free());
    let config =
        format!("listen = '127.0.0.1:{}'\n{}{ALLOW_ADMIN}", port.number(), cluster.config());
    let mut proxy = Proxy::launch_on(port, SLUICE, &config, "trace");
    proxy.await_login();
    for (user, password) in [("app", "wrong-secret"), ("misplaced-secret", "app")] {
        Conn::new(Account { user, password }.at(proxy.port())).unwrap_err();
    }
    let mut reader = Reader::with(&cluster, log_in(&proxy, ADMIN));
    reader.await_replica("SELECT n FROM item WHERE 'literal-secret' <> ''", 0);
    reader.client.run("CREATE USER newcomer IDENTIFIED BY 'new-secret'");
    reader.client.query_drop("CREATE USER IDENTIFIED BY 'broken-secret' ?").unwrap_err();
    reader.client.exec_drop("SELECT ? FROM item", ("bound-secret",)).unwrap();

    assert!(!logged(&proxy, &["DEBUG"]).is_empty());
    // Every password here ends so. The second form is how bytes would be printed.
    for secret in ["-secret", "45, 115, 101, 99, 114, 101, 116"] {
        assert_eq!(logged(&proxy, &[secret]), [""; 0]);
    }
}

#[test]
fn the_log_gives_the_reason_for_each_routing_decision() {
    let rule = "[[rule]]\ntable = 'payment'\nread = 'primary'\n";
    let lab = lab(&tables("payment"), &format!("{PATIENT}{rule}"));
    let mut reader = Reader::new(&lab);
    reader.await_fresh_replicas();
    let _frozen = lab.freeze();
    for (sql, server, reason) in [
        (&*hinted("using=replica2", ITEM), "replica2", "fresh"),
        ("SELECT n FROM payment", "primary", "rule"),
        (&hinted("using=primary", ITEM), "primary", "hint"),
        (&hinted("using=nowhere", ITEM), "primary", "bad_hint"),
        ("SELECT n FROM item FOR UPDATE", "primary", "locking_read"),
        ("SHOW TABLES", "primary", "server_specific"),
        ("UPDATE item SET n = 1", "primary", "write"),
        (ITEM, "primary", "recent_write"),
        ("BEGIN", "primary", "transaction"),
        (QUIET, "primary", "transaction"),
    ] {
        let before = logged(&lab.proxy, &["routed"]).len();
        reader.client.run(sql);
        let lines = logged(&lab.proxy, &["routed"]).split_off(before);
        let expected = format!("server=\"{server}\" reason=\"{reason}\"");
        assert!(matches!(&lines[..], [line] if line.ends_with(&expected)), "{sql}: {lines:?}");
    }
}
