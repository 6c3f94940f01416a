use std::time::Duration;

use super::*;
use crate::cluster::divergence::{Divergence, DivergenceTracker, PrimaryLog};
use crate::cluster::observation::Observation;
use crate::route::Moment;

/// Server 1 as a replica of server 0. Each step takes 1 ms.
struct Fixture {
    tracker: DivergenceTracker,
    replica: Observation,
    primary: PrimaryLog,
    now: Moment,
}

fn parse_position(text: &str) -> FilePosition {
    let (name, offset) = text.split_once(':').unwrap();
    FilePosition::parse(name, offset).unwrap()
}

impl Fixture {
    /// Both servers are at `log.1:100`, with `history`.
    fn new(history: Option<History>) -> Self {
        let replica = Observation {
            identity: build_identity(1),
            channels: vec![build_channel(0, Receiver::Connected)],
            history: history.clone(),
            binlog_end: Some(parse_position("replica.3:500")),
            ..Observation::default()
        };
        let primary = PrimaryLog {
            started: Moment::NEVER,
            source: build_identity(0).source,
            history,
            end: parse_position("log.1:100"),
            closed_files: [].into(),
        };
        let tracker = DivergenceTracker::default();
        let mut fixture = Self { tracker, replica, primary, now: Moment::NEVER };
        fixture.set_position("log.1:100");
        assert_eq!(fixture.poll_both(), None);
        assert!(fixture.tracker.is_verified());
        fixture
    }

    fn set_position(&mut self, position: &str) {
        let channel = &mut self.replica.channels[0];
        channel.received = Some(parse_position(position));
        channel.applied = channel.received.clone();
    }

    fn advance_clock(&mut self) -> Moment {
        self.now = self.now + Duration::from_millis(1);
        self.now
    }

    fn poll_replica(&mut self) {
        (self.replica.started, self.replica.finished) = (self.advance_clock(), self.now);
        self.tracker.observe(self.replica.clone(), Some(&self.primary));
    }

    fn poll_primary(&mut self) -> Option<Divergence> {
        self.primary.started = self.advance_clock();
        self.tracker.verify(&self.primary);
        self.tracker.get_divergence(false)
    }

    fn poll_both(&mut self) -> Option<Divergence> {
        self.poll_replica();
        self.poll_primary()
    }

    /// The primary restarts, with its first file truncated at `offset`.
    fn restart_primary(&mut self, offset: u64) {
        self.primary.closed_files = [parse_position(&format!("log.1:{offset}"))].into();
        self.primary.end = parse_position("log.2:900");
        self.tracker.require_verification();
    }

    /// Server 2 becomes the primary.
    fn promote(&mut self, history: Option<History>, promoted_at: Option<&str>) {
        let promoted_at = promoted_at.map(parse_position);
        self.tracker.replace_primary(&self.primary.source, promoted_at.as_ref());
        (self.primary.source, self.primary.history) = (build_identity(2).source, history);
        self.replica.channels = vec![build_channel(2, Receiver::Connected)];
    }
}

#[test]
fn write_between_two_samples_is_not_divergence() {
    let mut fixture = Fixture::new(parse_mysql_history("1:1-9"));
    // The primary was sampled first, and its response is processed last.
    fixture.primary.started = fixture.advance_clock();
    fixture.replica.history = parse_mysql_history("1:1-10");
    fixture.set_position("log.1:200");
    fixture.poll_replica();
    fixture.tracker.verify(&fixture.primary);
    assert_eq!(fixture.tracker.get_divergence(false), None);
    fixture.primary.history = parse_mysql_history("1:1-10");
    fixture.primary.end = parse_position("log.1:200");
    assert_eq!(fixture.poll_primary(), None);
}

#[test]
fn errant_transaction_excludes_until_the_primary_has_its_gtid() {
    let mut fixture = Fixture::new(parse_mysql_history("1:1-9"));
    fixture.replica.history = parse_mysql_history("1:1-9,2:1");
    // A local write shows without a new sample, as while the primary is down.
    fixture.poll_replica();
    assert!(matches!(fixture.tracker.get_divergence(false), Some(Divergence::Errant(_))));
    assert_eq!(fixture.tracker.get_divergence(true), None);
    fixture.tracker.acknowledge();
    assert!(fixture.poll_both().unwrap().to_string().contains("(2:1)"));
    fixture.primary.history = parse_mysql_history("1:1-9,2:1");
    assert_eq!(fixture.poll_both(), None);
}

#[test]
fn mariadb_errant_transaction_outlasts_a_switchover() {
    let mut fixture = Fixture::new(parse_mariadb_history("0-1-9", "", true));
    fixture.replica.history = parse_mariadb_history("0-2-10,0-1-9", "0-1-9", true);
    assert!(matches!(fixture.poll_both(), Some(Divergence::Errant(_))));
    fixture.promote(parse_mariadb_history("0-1-20,0-3-25", "0-1-20", true), None);
    assert!(matches!(fixture.poll_both(), Some(Divergence::Errant(_))));
}

#[test]
fn restart_that_loses_nothing_is_not_divergence() {
    let mut fixture = Fixture::new(parse_mysql_history("1:1-9"));
    fixture.restart_primary(100);
    assert!(!fixture.tracker.is_verified());
    assert_eq!(fixture.poll_both(), None);
}

#[test]
fn lost_commits_exclude_after_positions_and_gtids_have_crossed() {
    for history in [parse_mysql_history("1:1-9"), None] {
        let mut fixture = Fixture::new(history);
        fixture.restart_primary(80);
        // The replica reconnects before the monitor does.
        fixture.set_position("log.2:900");
        assert!(matches!(fixture.poll_both(), Some(Divergence::LostCommits(_))));
        fixture.tracker.record_disconnect();
        assert!(fixture.poll_both().is_some());
        assert!(fixture.tracker.get_divergence(true).is_some());
        fixture.tracker.acknowledge();
        assert_eq!(fixture.poll_both(), None);
    }
}

#[test]
fn lost_commits_are_found_by_gtid_alone() {
    let mut fixture = Fixture::new(parse_mysql_history("1:1-9"));
    fixture.primary.history = parse_mysql_history("1:1-7");
    assert!(matches!(fixture.poll_both(), Some(Divergence::LostCommits(_))));
    fixture.primary.history = parse_mysql_history("1:1-20");
    assert!(matches!(fixture.poll_both(), Some(Divergence::LostCommits(_))));
}

#[test]
fn lost_commits_exclude_a_replica_that_was_unreachable_meanwhile() {
    let mut fixture = Fixture::new(None);
    fixture.tracker.record_disconnect();
    fixture.restart_primary(80);
    assert!(matches!(fixture.poll_primary(), Some(Divergence::LostCommits(_))));
}

#[test]
fn rebuilt_replica_serves_once_it_replicates() {
    let mut fixture = Fixture::new(parse_mysql_history("1:1-9"));
    fixture.restart_primary(80);
    assert!(fixture.poll_both().is_some() && fixture.tracker.needs_binlog_end());
    fixture.replica.channels[0].receiver = Receiver::Stopped;
    fixture.replica.binlog_end = Some(parse_position("replica.1:4"));
    assert!(fixture.poll_both().is_some());
    fixture.replica.channels[0].receiver = Receiver::Connected;
    fixture.set_position("log.2:900");
    assert_eq!(fixture.poll_both(), None);
}

#[test]
fn position_of_a_changed_channel_is_not_compared_with_the_former_source() {
    let mut fixture = Fixture::new(None);
    let channel = &mut fixture.replica.channels[0];
    (channel.host, channel.receiver) = ("db2".into(), Receiver::Stopped);
    fixture.set_position("log.7:4");
    assert_eq!([fixture.poll_both(), fixture.poll_both()], [None, None]);
}

#[test]
fn former_primarys_transactions_count_only_if_the_promoted_one_lacks_them() {
    let mut fixture = Fixture::new(parse_mysql_history("1:1-9"));
    fixture.promote(parse_mysql_history("1:1-9,3:1-4"), None);
    assert_eq!(fixture.poll_both(), None);

    let mut fixture = Fixture::new(parse_mysql_history("1:1-9"));
    fixture.promote(parse_mysql_history("1:1-8,3:1-4"), None);
    fixture.poll_both();
    let expected = Divergence::AheadOfPromoted("1:9".into());
    assert_eq!(fixture.tracker.get_divergence(true), Some(expected));
    fixture.tracker.acknowledge();
    assert!(matches!(fixture.poll_both(), Some(Divergence::Errant(_))));
}

#[test]
fn mariadb_replica_without_log_slave_updates_stays_ahead_of_the_promoted_primary() {
    let mut fixture = Fixture::new(parse_mariadb_history("", "0-1-9", false));
    fixture.promote(parse_mariadb_history("0-3-20", "0-1-8", false), None);
    fixture.replica.history = parse_mariadb_history("", "0-3-20", false);
    assert_eq!(fixture.poll_both(), Some(Divergence::AheadOfPromoted("0-1-9".into())));
}

#[test]
fn without_gtids_positions_show_who_is_ahead_of_the_promoted_primary() {
    for (promoted_at, is_ahead) in
        [(Some("log.1:90"), true), (Some("log.1:100"), false), (None, false)]
    {
        let mut fixture = Fixture::new(None);
        fixture.promote(None, promoted_at);
        assert_eq!(fixture.poll_both().is_some(), is_ahead, "{promoted_at:?}");
    }
    let mut fixture = Fixture::new(None);
    assert_eq!(fixture.tracker.get_final_position(&fixture.primary.source), None);
    fixture.replica.channels[0].receiver = Receiver::Connecting;
    fixture.poll_replica();
    let position = fixture.tracker.get_final_position(&fixture.primary.source);
    assert_eq!(position, Some(parse_position("log.1:100")));
}

#[test]
fn without_gtids_a_binlog_that_grows_while_the_applier_is_idle_is_errant() {
    let mut fixture = Fixture::new(None);
    fixture.primary.end = parse_position("log.1:200");
    // A replicated write, logged between the readings of the binary log and of the channel.
    fixture.set_position("log.1:200");
    assert_eq!(fixture.poll_both(), None);
    fixture.replica.binlog_end = Some(parse_position("replica.3:600"));
    assert_eq!(fixture.poll_both(), None);
    fixture.replica.binlog_end = Some(parse_position("replica.4:900"));
    assert_eq!(fixture.poll_both(), None);
    fixture.replica.binlog_end = Some(parse_position("replica.4:950"));
    assert_eq!(fixture.poll_both(), Some(Divergence::LocalWrites));
    assert_eq!(fixture.tracker.get_divergence(true), None);
}

#[test]
fn without_log_replica_updates_any_binlog_growth_is_errant() {
    let mut fixture = Fixture::new(None);
    fixture.replica.logs_only_local_writes = true;
    fixture.primary.end = parse_position("log.1:200");
    fixture.set_position("log.1:200");
    fixture.replica.binlog_end = Some(parse_position("replica.3:600"));
    assert_eq!(fixture.poll_both(), Some(Divergence::LocalWrites));
}

#[test]
fn positions_from_an_outage_are_compared_after_the_former_primary_has_returned() {
    for (promoted_at, is_ahead) in [("log.1:90", true), ("log.1:100", false)] {
        let mut fixture = Fixture::new(None);
        fixture.tracker.save_outage_position(&fixture.primary);
        fixture.restart_primary(100);
        fixture.set_position("log.2:900");
        assert_eq!(fixture.poll_both(), None);
        fixture.tracker.restore_outage_position(&fixture.primary.source);
        fixture.promote(None, Some(promoted_at));
        assert_eq!(fixture.poll_both().is_some(), is_ahead, "{promoted_at}");
    }
}

#[test]
fn position_from_an_outage_is_final_until_the_replica_reconnects() {
    for (receiver, expected) in
        [(Receiver::Stopped, Some("log.1:100")), (Receiver::Connected, None)]
    {
        let mut fixture = Fixture::new(None);
        fixture.replica.channels[0].receiver = Receiver::Connecting;
        fixture.poll_replica();
        fixture.tracker.save_outage_position(&fixture.primary);
        fixture.tracker.record_disconnect();
        fixture.replica.channels[0].receiver = receiver;
        fixture.poll_both();
        fixture.tracker.restore_outage_position(&fixture.primary.source);
        let position = fixture.tracker.get_final_position(&fixture.primary.source);
        assert_eq!(position, expected.map(parse_position));
    }
}

#[test]
fn resume_clears_a_rebuilt_mariadb_replica_with_the_same_server_id() {
    let mut fixture = Fixture::new(parse_mariadb_history("", "0-1-9", false));
    fixture.promote(parse_mariadb_history("0-3-20", "0-1-8", false), None);
    assert!(fixture.poll_both().is_some());
    fixture.replica.history = parse_mariadb_history("", "0-3-20", false);
    assert!(fixture.poll_both().is_some());
    fixture.tracker.acknowledge();
    assert_eq!([fixture.poll_both(), fixture.poll_both()], [None, None]);
}
