use std::time::Duration;

use super::survey::{Lag, Survey, Surveyed, User};
use super::*;
use crate::commands::look::{Look, Registered};
use crate::commands::testing::{config, primary, replica};
use crate::sql::Table;

const REPORTS: &str = "[[rule]]\ntable = 'report'\nread = 'reporting'\nmax_lag = '1m'\n";

fn survey(looks: [Look; 4]) -> Survey {
    let server = |(place, look): (usize, Look)| Surveyed {
        name: if place == 0 { "primary".into() } else { format!("r{place}") },
        address: format!("db{place}:3306"),
        users: (0..2).map(|_| Ok(User { login: primary().login, without_tls: None })).collect(),
        look: Ok(look),
        lag: (place > 0).then_some(Ok(Lag::Within(Duration::ZERO))),
    };
    Survey {
        servers: looks.into_iter().enumerate().map(server).collect(),
        registered: Vec::new(),
        tables: Ok(["report", "payment", "pay"].map(|name| Table::new("shop", name)).into()),
        filters: Vec::new(),
    }
}

fn healthy() -> Survey {
    survey([primary(), replica(2), replica(3), replica(4)])
}

/// The lines that are neither titles nor fine.
fn problems(sections: &str, survey: Option<&Survey>) -> Vec<String> {
    let text = judge(&config(&format!("{sections}{REPORTS}")), survey, &[]).render(false);
    let lines = text.lines().filter(|line| line.starts_with("  ") && !line.starts_with("  ok "));
    lines.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[track_caller]
fn assert_finds(sections: &str, survey: Option<&Survey>, starts: &[&str]) {
    let found = problems(sections, survey);
    let is_alike = found.iter().zip(starts).all(|(line, start)| line.starts_with(start));
    assert!(is_alike && found.len() == starts.len(), "{found:#?}");
}

#[track_caller]
fn assert_of_replica(look: Look, starts: &[&str]) {
    assert_finds("", Some(&survey([primary(), look, replica(3), replica(4)])), starts);
}

#[track_caller]
fn assert_of_primary(look: Look, starts: &[&str]) {
    assert_finds("", Some(&survey([look, replica(2), replica(3), replica(4)])), starts);
}

#[test]
fn a_healthy_cluster_has_no_findings() {
    assert_finds("", Some(&healthy()), &[]);
}

#[test]
fn a_replica_that_the_monitor_would_refuse_is_an_error() {
    for (status, why) in [
        ("Replica_SQL_Running=No", "its SQL thread is stopped; run START REPLICA"),
        ("Replica_SQL_Running=No Last_SQL_Errno=1062", "its SQL thread is stopped, by error 1062"),
        ("Replica_IO_Running=Connecting Last_IO_Error=denied", "its IO thread is not connected"),
        ("Replicate_Do_DB=shop", "it filters what it applies (Replicate_Do_DB)"),
        ("Source_Server_Id=9", "it does not replicate directly from the primary, but from db0"),
    ] {
        assert_of_replica(
            replica(2).reporting(status),
            &[&format!("ERROR it gets no reads: {why}")],
        );
    }
    let skipping = replica(2).with("replicate_events_marked_for_skip=FILTER_ON_MASTER");
    assert_of_replica(skipping, &["ERROR it gets no reads: it filters"]);
    assert_of_replica(primary().with("server_id=2"), &["ERROR Sluice will not start"]);
    assert_of_replica(primary(), &["ERROR it is the same server as primary"]);
}

#[test]
fn lag_is_judged_by_the_limit_of_the_reads_that_a_replica_gets() {
    assert_of_replica(
        replica(2).reporting("SQL_Delay=5"),
        &["warning it is set to apply writes 5s"],
    );
    let mut delayed =
        survey([primary(), replica(2), replica(3), replica(4).reporting("SQL_Delay=5")]);
    assert_finds("", Some(&delayed), &[]);
    delayed.servers[1].lag = Some(Ok(Lag::Beyond(Duration::from_secs(1))));
    delayed.servers[2].lag = Some(Ok(Lag::Ahead));
    delayed.servers[3].lag = Some(Ok(Lag::Beyond(Duration::from_secs(3))));
    let wanted = [
        "warning it gets no reads just now",
        "ERROR it gets no reads: its position is beyond",
        "warning it is more than 3s behind; its max_lag is 1m",
    ];
    assert_finds("", Some(&delayed), &wanted);
}

#[test]
fn the_primary_must_take_writes_and_log_them() {
    assert_of_primary(Look { is_writable: false, ..primary() }, &["ERROR it is read-only"]);
    let follower = replica(1).reporting("Source_Server_Id=3");
    assert_of_primary(follower.clone(), &["ERROR it is a read-only replica of r2 (db2:3306)"]);
    assert_of_primary(Look { is_writable: true, ..follower }, &["warning it is writable, but"]);
    let silent = Look { log: Some(Err("keeps no binary log")), ..primary() };
    assert_of_primary(silent, &["ERROR no replica or filter can be used"]);
}

#[test]
fn settings_that_cost_offloading_are_warnings() {
    assert_of_primary(primary().with("autocommit=OFF"), &["warning autocommit is OFF"]);
    let dirty = "transaction_isolation=READ-UNCOMMITTED tx_isolation=READ-UNCOMMITTED";
    assert_of_primary(primary().with(dirty), &["warning transaction_isolation is"]);
    assert_of_replica(replica(2).with("slave_skip_errors=1062"), &["warning slave_skip_errors"]);
    let writable = Look { is_writable: true, ..replica(2) };
    assert_of_replica(writable, &["warning it is writable", "SET GLOBAL read_only"]);
    let by_file = survey([
        primary().with("gtid_mode=OFF"),
        replica(2),
        replica(3).with("replica_parallel_workers=0"),
        replica(4).with("replica_checkpoint_period=10"),
    ]);
    let wanted = ["warning without GTIDs", "SET PERSIST replica_checkpoint_period = 10;"];
    assert_finds("", Some(&by_file), &wanted);
    assert_finds("[pool]\nmax_connections = 151\n", Some(&healthy()), &["warning [pool]"; 4]);
}

#[test]
fn a_grant_is_kept_out_of_the_log_unless_every_server_has_the_account() {
    let mut blind = Look { status: None, ..replica(2) };
    let mut found = survey([primary(), blind.clone(), replica(3), replica(4)]);
    found.servers[1].lag = None;
    assert_finds("", Some(&found), &["ERROR", "GRANT REPLICATION CLIENT ON *.* TO 'sluice'@'%';"]);
    blind.login.host = "10.%".into();
    found.servers[1].look = Ok(blind);
    let unlogged = "SET sql_log_bin = 0; GRANT REPLICATION CLIENT ON *.* TO 'sluice'@'10.%';";
    assert_finds("", Some(&found), &["ERROR", unlogged]);
}

#[test]
fn a_replica_that_the_file_lacks_is_named_without_control_characters() {
    let mut found = healthy();
    let registered =
        |id: &str| Registered { id: id.into(), host: "a\x1bb".into(), port: "1".into() };
    found.registered = vec![registered("2"), registered("9")];
    let wanted = r"warning a replica of it is not in the file: server_id 9, a\u{1b}b:1";
    assert_finds("", Some(&found), &[wanted]);
}

/// From lines such as `pay* read='primary'`.
fn rules(lines: &[&str]) -> String {
    let rule = |line: &&str| {
        let (table, rest) = line.split_once(' ').unwrap();
        format!("[[rule]]\ntable = '{table}'\n{}\n", rest.replace(' ', "\n"))
    };
    lines.iter().map(rule).collect()
}

#[test]
fn the_file_alone_shows_some_rules_to_be_shadowed() {
    let never = "warning rule 2 (line 4) can never apply: rule 1 states";
    for later in ["pay", "shop.PAYMENT", "payment*", "pay?", "*.pay[a-z]"] {
        let both = rules(&["pay* read='primary'", &format!("{later} read='r1'")]);
        assert_finds(&both, None, &[never]);
    }
    for pair in [
        ["pay* read='primary'", "pay read='r1' max_lag='2s'"],
        ["pay* read='primary' user='app'", "pay read='r1'"],
        ["shop.pay* read='primary'", "pay read='r1'"],
        ["pay? read='primary'", "pay* read='r1'"],
    ] {
        assert_finds(&rules(&pair), None, &[]);
    }
    let each = ["pay read='r1' user='app'", "pay read='r2' user='bi'", "pay read='primary'"];
    assert_finds(&rules(&each), None, &["warning rule 3 (line 9) can never apply: rules 1 and 2"]);
}

#[test]
fn the_catalog_shows_the_rest() {
    let both = rules(&["shop.pay* read='primary'", "*ment read='r1'", "paymnet read='r1'"]);
    let wanted = [
        "warning rule 2 (line 4) has no effect",
        "warning rule 3 (line 7): no table or view matches \"paymnet\"",
    ];
    assert_finds(&both, Some(&healthy()), &wanted);
}

#[test]
fn what_no_read_can_reach_is_a_warning() {
    let text = judge(&config(""), None, &[]).render(false);
    assert!(text.contains("names r3 or its group, reporting, so only hints"), "{text}");
    let bound = rules(&["pay read='primary'"]) + "[[filter]]\ntable = 'shop.pay'\ncolumn = 'id'\n";
    assert_finds(&bound, None, &["warning shop.pay.id answers only hinted reads"]);
}
