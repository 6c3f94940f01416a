//! Small histories, each with one thing wrong or with something that only looks wrong.

use std::ops::Range;

use super::Kind::{self, *};
use super::check;
use crate::history::Outcome::{self, *};
use crate::history::{Action, Audit, History, Impact, Operation, Read, Time, Upset, Write};

const KEY: u32 = 7;
const NONE: [Kind; 0] = [];

fn operation(seconds: Range<u64>, action: Action) -> Operation {
    let [start, end] = [seconds.start, seconds.end].map(Time::from_secs);
    Operation { sluice: 0, start, end, action, error: None }
}

/// Of two rows.
fn transaction(seconds: Range<u64>, outcome: Outcome) -> Operation {
    let write = Write { table: 0, key: KEY, rows: 2, is_transaction: true, outcome };
    operation(seconds, Action::Write(write))
}

fn autocommit(seconds: Range<u64>, outcome: Outcome) -> Operation {
    let write = Write { table: 0, key: KEY, rows: 1, is_transaction: false, outcome };
    operation(seconds, Action::Write(write))
}

fn finding(rows: usize) -> Read {
    let found = vec![KEY; rows];
    Read { table: 0, keys: KEY - 1..KEY + 2, found, is_lookup: false, source: None }
}

fn read(seconds: Range<u64>, rows: usize) -> Operation {
    operation(seconds, Action::Read(finding(rows)))
}

fn failed(operation: Operation) -> Operation {
    Operation { error: Some("gone".into()), ..operation }
}

fn kinds(history: History) -> Vec<Kind> {
    check(&history).into_iter().map(|anomaly| anomaly.kind).collect()
}

fn of(operations: &[Operation]) -> Vec<Kind> {
    ending_with(operations, &[])
}

/// With the number of rows that each server has in the end.
fn ending_with(operations: &[Operation], rows: &[usize]) -> Vec<Kind> {
    let audit = |(server, &rows)| Audit {
        server,
        rows: (rows > 0).then_some(((0, KEY), rows)).into_iter().collect(),
    };
    let audits = rows.iter().enumerate().map(audit).collect();
    kinds(History { operations: operations.to_vec(), audits, upsets: Vec::new() })
}

/// Whether it may fail, given a fault from second 100 to 200.
fn may_fail(operation: Operation, impact: Impact) -> bool {
    let time = Time::from_secs(100)..Time::from_secs(200);
    let upsets = vec![Upset { name: "a fault".into(), time, impact, may_cut_reads: false }];
    let found = kinds(History { operations: vec![failed(operation)], upsets, audits: Vec::new() });
    assert!(found.iter().all(|kind| *kind == ClientError), "{found:?}");
    found.is_empty()
}

#[test]
fn a_read_during_a_write_may_go_either_way() {
    let write = transaction(2..9, Acknowledged);
    let operations = [read(0..1, 0), read(3..6, 2), read(4..7, 0), write, read(10..11, 2)];
    assert_eq!(ending_with(&operations, &[2, 2]), NONE);
}

#[test]
fn a_stale_read_is_found() {
    assert_eq!(of(&[transaction(0..1, Acknowledged), read(2..3, 0)]), [StaleRead]);
}

#[test]
fn a_stale_read_on_another_sluice_is_found() {
    let elsewhere = Operation { sluice: 1, ..read(2..3, 0) };
    assert_eq!(of(&[transaction(0..1, Acknowledged), elsewhere]), [StaleRead]);
}

#[test]
fn a_false_miss_is_found() {
    let lookup = operation(2..3, Action::Read(Read { is_lookup: true, ..finding(0) }));
    assert_eq!(of(&[autocommit(0..1, Acknowledged), lookup]), [FalseMiss]);
}

#[test]
fn a_read_says_nothing_of_other_tables_or_keys() {
    for other in [Read { table: 1, ..finding(0) }, Read { keys: 0..KEY, ..finding(0) }] {
        let operations = [autocommit(0..1, Acknowledged), operation(2..3, Action::Read(other))];
        assert_eq!(of(&operations), NONE);
    }
}

#[test]
fn going_back_in_time_is_found() {
    for write in [transaction(0..9, Acknowledged), transaction(0..1, Unknown)] {
        assert_eq!(of(&[write, read(2..8, 2), read(2..3, 2), read(4..5, 0)]), [BackInTime]);
    }
}

#[test]
fn another_sluice_must_not_go_back_once_the_write_has_ended() {
    let reads = [read(2..3, 2), read(4..5, 0)].map(|read| Operation { sluice: 1, ..read });
    assert_eq!(of(&[&[transaction(0..9, Acknowledged)], &reads[..]].concat()), NONE);
    assert_eq!(of(&[&[transaction(0..1, Unknown)], &reads[..]].concat()), [BackInTime]);
}

#[test]
fn a_lost_write_is_found() {
    assert_eq!(ending_with(&[transaction(0..1, Acknowledged)], &[2, 0]), [LostWrite]);
    assert_eq!(ending_with(&[transaction(0..1, Unknown), read(2..3, 2)], &[0]), [LostWrite]);
}

#[test]
fn a_doubled_write_is_found() {
    for outcome in [Acknowledged, Unknown] {
        assert_eq!(ending_with(&[autocommit(0..1, outcome)], &[2]), [DoubledWrite]);
        assert_eq!(of(&[autocommit(0..1, outcome), read(2..3, 2)]), [DoubledWrite]);
    }
}

#[test]
fn a_partial_transaction_is_found() {
    for outcome in [Acknowledged, Unknown, Undone] {
        assert_eq!(ending_with(&[transaction(0..9, outcome)], &[1]), [PartialTransaction]);
        assert_eq!(of(&[transaction(0..9, outcome), read(2..3, 1)]), [PartialTransaction]);
    }
}

#[test]
fn a_phantom_is_found() {
    assert_eq!(of(&[transaction(0..9, Undone), read(2..3, 2)]), [Phantom]);
    assert_eq!(of(&[read(0..1, 2), transaction(2..3, Acknowledged)]), [Phantom]);
    assert_eq!(of(&[read(0..1, 2)]), [Phantom]);
    assert_eq!(ending_with(&[autocommit(0..1, Undone)], &[1]), [Phantom]);
    assert_eq!(ending_with(&[], &[1]), [Phantom]);
    let unasked = operation(2..3, Action::Read(Read { keys: 0..1, ..finding(1) }));
    assert_eq!(of(&[autocommit(0..1, Acknowledged), unasked]), [Phantom]);
}

#[test]
fn an_unknown_write_may_land_late_or_never_but_on_all_servers_alike() {
    let operations = [transaction(0..1, Unknown), read(2..3, 0)];
    assert_eq!(ending_with(&operations, &[2, 2]), NONE);
    assert_eq!(ending_with(&operations, &[0, 0]), NONE);
    assert_eq!(ending_with(&operations, &[0, 2]), [Divergence]);
}

#[test]
fn a_failed_read_is_an_error_and_no_miss() {
    assert_eq!(of(&[autocommit(0..1, Acknowledged), failed(read(2..3, 0))]), [ClientError]);
}

#[test]
fn nothing_may_fail_for_a_replica_or_a_reload() {
    assert!(!may_fail(read(110..130, 0), Impact::Nothing));
    assert!(!may_fail(transaction(110..130, Undone), Impact::Nothing));
}

#[test]
fn only_an_open_transaction_may_fail_in_a_switchover() {
    let switchover = Impact::Switchover { read_only_by: Time::from_secs(110) };
    assert!(may_fail(transaction(109..111, Undone), switchover));
    assert!(!may_fail(transaction(111..112, Undone), switchover));
    assert!(!may_fail(autocommit(109..111, Undone), switchover));
    assert!(!may_fail(read(109..111, 0), switchover));
    assert!(!may_fail(operation(109..111, Action::LogIn), switchover));
}

#[test]
fn only_what_has_waited_may_fail_in_a_stall() {
    assert!(may_fail(autocommit(110..120, Unknown), Impact::Stall));
    assert!(!may_fail(autocommit(110..119, Unknown), Impact::Stall));
}

#[test]
fn writes_and_what_has_waited_may_fail_in_an_outage() {
    assert!(may_fail(autocommit(110..111, Unknown), Impact::Outage));
    assert!(may_fail(read(110..120, 0), Impact::Outage));
    assert!(!may_fail(read(110..111, 0), Impact::Outage));
}

#[test]
fn cut_connection_excuses_only_a_readers_disconnect() {
    for (operation, error, expected) in [
        (read(110..111, 0), "IoError", true),
        (read(110..111, 0), "MySqlError", false),
        (autocommit(110..111, Unknown), "IoError", false),
    ] {
        let time = Time::from_secs(100)..Time::from_secs(200);
        let upset =
            Upset { name: "a cut".into(), time, impact: Impact::Nothing, may_cut_reads: true };
        let operations = vec![Operation { error: Some(error.into()), ..operation }];
        let history = History { operations, upsets: vec![upset], audits: Vec::new() };
        assert_eq!(super::errors::check(&history).is_empty(), expected, "{error}");
    }
}

#[test]
fn no_fault_allows_a_hang_or_an_error_at_another_time() {
    for seconds in [110..170, 98..99, 201..202] {
        assert!(!may_fail(autocommit(seconds, Unknown), Impact::Outage));
    }
}
