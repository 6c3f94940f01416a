//! The `SET` that takes a connection from one session's settings to another's.

use std::time::Duration;

use super::Variables;
use super::settings::Value;
use crate::sql::{Dialect, variables};

const DEFAULTS: &[(&str, &str)] = &[
    ("autocommit", "1"),
    ("character_set_client", "utf8mb4"),
    ("character_set_results", "utf8mb4"),
    ("sql_mode", "STRICT_ALL_TABLES"),
    ("time_zone", "SYSTEM"),
    ("transaction_isolation", "REPEATABLE-READ"),
    ("transaction_read_only", "0"),
    ("max_join_size", "1000"),
    ("sql_big_selects", "1"),
    ("sort_buffer_size", "262144"),
    ("wait_timeout", "28800"),
    ("max_execution_time", "0"),
    ("innodb_strict_mode", "1"),
];

/// What a server reports once `changes` are made. It lacks the variables that are not named.
fn values(changes: &[(&str, &str)]) -> Box<[Option<Value>]> {
    let value = |name| {
        let (_, text) = changes.iter().chain(DEFAULTS).find(|(known, _)| *known == name)?;
        Some((*text != "NULL").then(|| text.as_bytes().into()))
    };
    variables::movable().map(value).collect()
}

fn server(changes: &[(&str, &str)]) -> Variables {
    Variables::new(Dialect::from_version("8.4.2"), values(changes))
}

fn session(changes: &[(&str, &str)]) -> Variables {
    Variables::learnt(&server(&[]), values(changes))
}

/// The assignments that take a connection to the primary from one session to another.
fn between(from: &[(&str, &str)], to: &[(&str, &str)]) -> Option<String> {
    let statement = session(from).statement_to(&session(to), &server(&[]), false)?;
    Some(statement.strip_prefix("SET ").unwrap().into())
}

#[test]
fn equal_settings_need_no_statement() {
    let changes = [("time_zone", "+01:00"), ("sort_buffer_size", "32768")];
    assert_eq!(between(&changes, &changes), None);
    assert_eq!(server(&[]).statement_to(&session(&[]), &server(&[]), false), None);
    assert_eq!(server(&[]).untouched(), session(&[]));
    assert_ne!(session(&changes), session(&[]));
}

#[test]
fn only_differences_are_assigned_and_the_last_sessions_are_undone() {
    let from = [("autocommit", "0"), ("sql_mode", "ANSI"), ("sort_buffer_size", "32768")];
    let to = [("time_zone", "+01:00"), ("sql_mode", "ANSI")];
    let expected = "autocommit = 1, time_zone = '+01:00', sort_buffer_size = 262144";
    assert_eq!(between(&from, &to).unwrap(), expected);
}

#[test]
fn values_are_written_so_that_no_mode_can_misread_them() {
    for (value, literal) in [
        ("NULL", "NULL"),
        ("", "SPACE(0)"),
        ("1.500000", "1.500000"),
        ("Europe/Paris", "'Europe/Paris'"),
        ("a=on,b=off", "'a=on,b=off'"),
        ("a'\\", "x'61275c'"),
        ("é", "x'c3a9'"),
    ] {
        assert_eq!(between(&[], &[("time_zone", value)]), Some(format!("time_zone = {literal}")));
    }
}

#[test]
fn sql_big_selects_is_assigned_again_after_max_join_size() {
    let assignments = between(&[], &[("max_join_size", "5")]);
    assert_eq!(assignments.unwrap(), "max_join_size = 5, sql_big_selects = 1");
}

#[test]
fn a_replica_keeps_its_own_tuning_but_not_its_own_meaning() {
    let replica = server(&[("sql_mode", "ANSI"), ("sort_buffer_size", "999999")]);
    let statement = replica.statement_to(&session(&[]), &replica, true);
    assert_eq!(statement.unwrap(), "SET sql_mode = 'STRICT_ALL_TABLES'");
}

#[test]
fn a_replica_gets_the_primarys_statement_timeout() {
    let replica = server(&[("max_execution_time", "100")]);
    let statement = replica.statement_to(&session(&[]), &replica, true);
    assert_eq!(statement.unwrap(), "SET max_execution_time = 0");
}

#[test]
fn an_open_session_keeps_its_tuning_unless_the_assignment_needs_a_privilege() {
    let changed = server(&[("sort_buffer_size", "999999"), ("innodb_strict_mode", "0")]);
    let statement = changed.untouched().statement_to(&session(&[]), &changed, false);
    assert_eq!(statement.unwrap(), "SET sort_buffer_size = 262144");
    let from_replica = session(&[]).without_default_tuning();
    assert_eq!(changed.untouched().statement_to(&from_replica, &changed, false), None);
}

#[test]
fn no_session_makes_a_replicas_connection_writable() {
    for name in ["transaction_read_only", "tx_read_only"] {
        let (read_only, wanted) = (server(&[(name, "1")]), session(&[(name, "0")]));
        assert_eq!(read_only.statement_to(&wanted, &read_only, true), None);
        let on_primary = read_only.statement_to(&wanted, &read_only, false);
        assert_eq!(on_primary, Some(format!("SET {name} = 0")));
    }
}

#[test]
fn a_variable_that_the_server_lacks_is_left_out() {
    assert_eq!(between(&[], &[("cte_max_recursion_depth", "5")]), None);
}

#[test]
fn settings_that_affect_routing_are_read_in_each_servers_words() {
    let plain = session(&[]);
    assert!(plain.autocommit && &*plain.time_zone == "SYSTEM");
    assert!(!plain.reads_uncommitted && !plain.finds_last_insert);
    assert!(!session(&[("autocommit", "OFF")]).autocommit);
    assert!(session(&[("sql_auto_is_null", "ON")]).finds_last_insert);
    for name in ["transaction_isolation", "tx_isolation"] {
        assert!(session(&[(name, "READ-UNCOMMITTED")]).reads_uncommitted);
    }
    assert_eq!(session(&[("wait_timeout", "5")]).timeouts.idle, Some(Duration::from_secs(5)));
}

#[test]
fn a_statement_is_prepared_again_with_only_the_old_parsing_settings() {
    let then = session(&[("sql_mode", "ANSI_QUOTES"), ("time_zone", "+01:00")]);
    let now = session(&[("character_set_client", "latin1"), ("autocommit", "0")]);
    let expected =
        session(&[("sql_mode", "ANSI_QUOTES"), ("time_zone", "+01:00"), ("autocommit", "0")]);
    assert_eq!(now.parsing_like(&then), expected);
    assert!(expected.parses_like(&then) && !now.parses_like(&then));
    assert_eq!(now.speaking_utf8(), session(&[("autocommit", "0")]));
}
