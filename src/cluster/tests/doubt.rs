use std::time::Duration;

use super::*;
use crate::cluster::doubt::Assessment::{self, Follow, Pending, Undisputed};
use crate::cluster::doubt::DoubtCause::{self, *};
use crate::cluster::doubt::{Doubt, DoubtDetector, Replacement};
use crate::cluster::observation::Observation;
use crate::cluster::replication::Receiver::{Connected, Connecting, Stopped};
use crate::config::Config;
use crate::route::Moment;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Three servers, of which the first is the primary and the others replicate from it.
struct Fixture {
    detector: DoubtDetector,
    servers: [Observation; 3],
    is_reachable: [bool; 3],
    /// The config's primary and replicas, as indexes into `servers`.
    order: Vec<usize>,
    has_gtids: bool,
    now: Moment,
}

fn build_config(order: &[usize], replica_keys: &str) -> Config {
    let mut text = format!(
        "primary.address = 'db{}'\nmonitor = {{ user = 'sluice', password = '' }}\n\
         user = [{{ name = 'app', password = '' }}]\n",
        order[0]
    );
    for index in &order[1..] {
        text += &format!("[[replica]]\nname = 'r{index}'\naddress = 'db{index}'\n{replica_keys}\n");
    }
    Config::parse(&text, "config.toml".as_ref()).unwrap()
}

fn build_doubt(replica_index: usize, cause: DoubtCause) -> Assessment {
    Assessment::InDoubt(Doubt { replica_index, cause })
}

impl Fixture {
    /// Before the first poll.
    fn new(has_gtids: bool) -> Self {
        let servers = [0, 1, 2].map(|index| Observation {
            identity: build_identity(index),
            is_writable: index == 0,
            channels: (index > 0).then(|| build_channel(0, Connected)).into_iter().collect(),
            history: parse_mysql_history("1:1-9").filter(|_| has_gtids),
            ..Observation::default()
        });
        let order = vec![0, 1, 2];
        let detector = DoubtDetector::new(&build_config(&order, ""));
        Self { detector, servers, is_reachable: [true; 3], order, has_gtids, now: Moment::NEVER }
    }

    fn start(has_gtids: bool) -> Self {
        let mut fixture = Self::new(has_gtids);
        assert_eq!(fixture.settle(), Undisputed);
        fixture
    }

    /// Polls the server at `config_index`.
    fn poll_server(&mut self, config_index: usize) -> Assessment {
        let index = self.order[config_index];
        self.now = self.now + POLL_INTERVAL / 3;
        let observation =
            Observation { started: self.now, finished: self.now, ..self.servers[index].clone() };
        match (config_index.checked_sub(1), self.is_reachable[index]) {
            (None, true) => drop(self.detector.observe_primary(observation)),
            (None, false) => self.detector.record_primary_unreachable(),
            (Some(replica), true) => self.detector.observe_replica(replica, observation),
            (Some(replica), false) => self.detector.record_replica_failure(replica, self.now),
        }
        self.detector.assess(self.now)
    }

    /// The assessment after each poll of `round_count` rounds.
    fn poll_rounds(&mut self, round_count: usize) -> Vec<Assessment> {
        let server_count = self.order.len();
        (0..round_count * server_count).map(|step| self.poll_server(step % server_count)).collect()
    }

    /// The assessment after every timeout has passed.
    fn settle(&mut self) -> Assessment {
        *self.poll_rounds(100).last().unwrap()
    }

    /// As [`Self::settle`]. The primary must not be usable meanwhile, from its next poll on.
    #[track_caller]
    fn settle_held(&mut self) -> Assessment {
        let assessments = self.poll_rounds(100);
        assert!(!assessments.contains(&Undisputed), "{:?}", &assessments[..9]);
        *assessments.last().unwrap()
    }

    #[track_caller]
    fn assert_stays_undisputed(&mut self) {
        assert_eq!(self.poll_rounds(20).into_iter().find(|known| *known != Undisputed), None);
    }

    fn set_reachable(&mut self, index: usize, is_reachable: bool) -> &mut Self {
        self.is_reachable[index] = is_reachable;
        self
    }

    fn set_writable(&mut self, index: usize, is_writable: bool) -> &mut Self {
        self.servers[index].is_writable = is_writable;
        self
    }

    fn set_source(&mut self, index: usize, source_index: usize, receiver: Receiver) -> &mut Self {
        self.servers[index].channels = vec![build_channel(source_index, receiver)];
        self
    }

    fn promote(&mut self, index: usize) -> &mut Self {
        self.servers[index].channels.clear();
        self.set_writable(index, true)
    }

    fn set_history(&mut self, index: usize, gtids: &str) -> &mut Self {
        self.servers[index].history = parse_mysql_history(gtids).filter(|_| self.has_gtids);
        self
    }

    fn reload(&mut self, order: &[usize], replica_keys: &str) -> &mut Self {
        self.order = order.to_vec();
        self.detector.set_replicas(&build_config(order, replica_keys));
        self
    }

    fn replace_primary(&mut self, order: &[usize], replacement: Replacement) -> &mut Self {
        self.detector.replace_primary(&format!("db{}:3306", order[0]), replacement, self.now);
        self.reload(order, "")
    }

    /// The primary goes down, server 1 is promoted, and the primary returns.
    fn fail_over_and_return(has_gtids: bool) -> Self {
        let mut fixture = Self::start(has_gtids);
        fixture.set_reachable(0, false).settle();
        fixture.promote(1).set_history(1, "1:1-8,2:1").assert_stays_undisputed();
        fixture.set_reachable(0, true);
        fixture
    }
}

#[test]
fn primary_that_returns_after_a_refused_promotion_is_in_doubt() {
    for has_gtids in [true, false] {
        let mut fixture = Fixture::fail_over_and_return(has_gtids);
        assert_eq!(fixture.settle_held(), build_doubt(0, SecondRoot));
        // Neither a reload nor an outage of the promoted server ends that, nor its restart.
        assert_eq!(fixture.reload(&[0, 2, 1], "").settle_held(), build_doubt(1, SecondRoot));
        assert_eq!(fixture.set_reachable(1, false).settle_held(), build_doubt(1, SecondRoot));
        fixture.set_reachable(1, true).set_writable(1, false);
        assert_eq!(fixture.settle_held(), build_doubt(1, LocalTransactions));
        assert_eq!(fixture.set_source(1, 0, Connected).settle(), Undisputed);
    }
}

#[test]
fn operator_ends_the_doubt_by_read_only_removal_or_a_new_primary() {
    let remedies: [fn(&mut Fixture) -> &mut Fixture; 3] = [
        |fixture| fixture.set_writable(1, false),
        |fixture| fixture.reload(&[0, 2], ""),
        |fixture| fixture.replace_primary(&[1, 0, 2], Replacement::Reload),
    ];
    for apply_remedy in remedies {
        let mut fixture = Fixture::fail_over_and_return(true);
        fixture.settle_held();
        assert_eq!(apply_remedy(&mut fixture).settle(), Undisputed);
    }
}

#[test]
fn promotion_that_the_monitor_missed_is_found_before_the_primary_is_used() {
    let mut fixture = Fixture::start(true);
    fixture.promote(1);
    // The monitor itself was suspended.
    fixture.now = fixture.now + Duration::from_secs(30);
    assert_eq!(fixture.settle_held(), build_doubt(0, SecondRoot));

    let mut fixture = Fixture::start(true);
    fixture.is_reachable = [false; 3];
    fixture.settle();
    assert_eq!(fixture.promote(1).set_reachable(0, true).poll_rounds(5), [Pending; 15]);
    assert_eq!(fixture.set_reachable(1, true).settle_held(), build_doubt(0, SecondRoot));
}

#[test]
fn replica_that_was_unlocked_and_written_in_an_outage_is_promoted_even_if_it_replicates() {
    for (gtids, expected) in
        [("1:1-9,2:1", build_doubt(0, LocalTransactions)), ("1:1-9", Undisputed)]
    {
        let mut fixture = Fixture::start(true);
        fixture.set_reachable(0, false).set_source(1, 0, Connecting).settle();
        fixture.set_writable(1, true).settle();
        fixture.set_history(1, gtids).settle();
        assert_eq!(fixture.set_reachable(0, true).set_source(1, 0, Connected).settle(), expected);
        assert_eq!(fixture.set_writable(1, false).settle(), Undisputed);
    }
}

#[test]
fn followers_reveal_a_promoted_replica_that_is_unreachable_or_read_only() {
    for (has_gtids, is_reachable) in [(true, true), (true, false), (false, true), (false, false)] {
        let mut fixture = Fixture::new(has_gtids);
        fixture.promote(1).set_writable(1, false).set_reachable(1, is_reachable);
        fixture.set_source(2, 1, Connecting).set_history(2, "1:1-9,2:1");
        assert_eq!(fixture.settle_held(), build_doubt(0, Followers));
        assert_eq!(fixture.set_source(2, 0, Connected).settle(), Undisputed);
    }
}

#[test]
fn replica_that_still_points_at_a_dead_former_primary_causes_no_doubt() {
    let mut fixture = Fixture::new(true);
    fixture.promote(1).set_history(1, "1:1-9,2:1").set_reachable(0, false);
    assert_eq!(fixture.set_source(2, 0, Connecting).reload(&[1, 0, 2], "").settle(), Undisputed);
}

#[test]
fn former_primary_that_returns_after_a_followed_promotion_causes_no_doubt() {
    let mut fixture = Fixture::start(true);
    fixture.set_reachable(0, false).settle();
    // Its channel was only stopped, and the other replica has not been moved.
    fixture.set_source(1, 0, Stopped).set_writable(1, true).settle();
    fixture.replace_primary(&[1, 0, 2], Replacement::Promotion).assert_stays_undisputed();
    fixture.set_reachable(0, true).assert_stays_undisputed();
    fixture.set_history(0, "1:1-12").assert_stays_undisputed();

    // Unless it is written while the new primary is away.
    fixture.set_reachable(1, false).set_history(0, "1:1-13").settle();
    assert_eq!(fixture.set_reachable(1, true).settle_held(), build_doubt(0, LocalTransactions));
}

#[test]
fn stray_causes_doubt_only_with_new_transactions_or_followers() {
    let mut fixture = Fixture::start(true);
    fixture.set_history(1, "1:1-9,2:1").settle();
    fixture.promote(1).assert_stays_undisputed();
    fixture.set_reachable(0, false).settle();
    assert_eq!(fixture.set_reachable(0, true).settle(), Undisputed);
    assert_eq!(fixture.set_history(1, "1:1-9,2:1-2").settle(), build_doubt(0, LocalTransactions));
    assert_eq!(fixture.reload(&[0, 1, 2], "allow_errant_transactions = true").settle(), Undisputed);
    assert_eq!(fixture.set_source(2, 1, Connected).settle(), build_doubt(0, Followers));
}

#[test]
fn without_gtids_a_strays_binlog_shows_its_writes() {
    let mut fixture = Fixture::start(false);
    fixture.servers[1].binlog_end = FilePosition::new("log.1", 100);
    fixture.promote(1).assert_stays_undisputed();
    fixture.servers[1].binlog_end = FilePosition::new("log.1", 200);
    assert_eq!(fixture.settle(), build_doubt(0, LocalTransactions));
}

#[test]
fn stopped_writable_replica_causes_doubt_only_with_transactions() {
    let mut fixture = Fixture::new(true);
    assert_eq!(fixture.set_source(1, 0, Stopped).set_writable(1, true).settle(), Undisputed);
    assert_eq!(fixture.set_history(1, "1:1-9,2:1").settle(), build_doubt(0, LocalTransactions));
}

#[test]
fn planned_switchover_causes_no_doubt_unless_the_primary_is_unlocked_again() {
    let mut fixture = Fixture::start(true);
    // The replicas are polled before the primary is seen to be read-only.
    fixture.set_writable(0, false).promote(1).set_source(2, 1, Connected);
    assert_eq!([fixture.poll_server(1), fixture.poll_server(2)], [Undisputed, Pending]);
    fixture.assert_stays_undisputed();
    assert_eq!(fixture.set_writable(0, true).settle_held(), build_doubt(0, SecondRoot));
}

#[test]
fn replica_that_is_down_at_start_up_holds_the_primary_only_briefly() {
    for (is_other_reachable, timeout) in [(true, 1), (false, 5)] {
        let mut fixture = Fixture::new(true);
        fixture.set_reachable(1, false).set_reachable(2, is_other_reachable);
        let assessments = fixture.poll_rounds(100);
        let pending_count = assessments.iter().take_while(|known| **known == Pending).count();
        assert_eq!((pending_count / 30, assessments.last()), (timeout, Some(&Undisputed)));
        // Once it is known to be down, a restart of the primary does not wait for it.
        fixture.set_reachable(0, false).settle();
        assert_eq!(fixture.set_reachable(0, true).poll_rounds(1)[2], Undisputed);
    }
}

#[test]
fn root_that_answers_late_is_a_stray_only_if_it_provably_has_nothing() {
    for (has_gtids, gtids, has_follower, expected) in [
        (true, "1:1-9", true, Undisputed),
        (true, "1:1-9", false, build_doubt(0, SecondRoot)),
        (true, "1:1-9,2:1", true, build_doubt(0, SecondRoot)),
        (false, "", true, build_doubt(0, SecondRoot)),
    ] {
        for is_added_by_reload in [false, true] {
            let mut fixture = Fixture::new(has_gtids);
            fixture.promote(1).set_history(1, gtids).set_reachable(2, has_follower);
            match is_added_by_reload {
                true => fixture.reload(&[0, 2], ""),
                false => fixture.set_reachable(1, false),
            };
            assert_eq!(fixture.settle(), Undisputed);
            assert_eq!(fixture.set_reachable(1, true).reload(&[0, 1, 2], "").settle(), expected);
        }
    }
}

#[test]
fn writable_replica_of_the_real_primary_is_replaced_unless_it_has_writes() {
    for has_gtids in [true, false] {
        let mut fixture = Fixture::new(has_gtids);
        assert_eq!(fixture.promote(1).set_source(0, 1, Connected).settle_held(), Follow(0));
        let mut fixture = Fixture::start(has_gtids);
        fixture.promote(1).set_source(0, 1, Connected).set_history(0, "1:1-10");
        assert_eq!(fixture.settle(), build_doubt(0, SourceOfPrimary));
    }
}

#[test]
fn channel_from_a_configured_server_is_doubt_whatever_its_threads_do() {
    for (receiver, is_reachable) in [(Stopped, true), (Connecting, true), (Connecting, false)] {
        // After a restart a channel knows only the address, which may be the server's own name.
        for host in ["DB1", "host1"].into_iter().take(1 + usize::from(is_reachable)) {
            let mut fixture = Fixture::new(true);
            fixture.promote(1).set_reachable(1, is_reachable).set_source(0, 1, receiver);
            let channel = &mut fixture.servers[0].channels[0];
            (channel.source.server_id, channel.host) = ("0".into(), host.into());
            assert_eq!(fixture.settle_held(), build_doubt(0, SourceOfPrimary), "{receiver:?}");
        }
    }
}

#[test]
fn cycle_is_doubt_only_while_both_members_are_writable() {
    let mut fixture = Fixture::new(true);
    assert_eq!(fixture.set_source(0, 1, Connected).settle(), Undisputed);
    fixture.set_source(1, 0, Stopped).assert_stays_undisputed();
    fixture.set_source(1, 0, Connected).set_reachable(1, false).assert_stays_undisputed();
    fixture.set_reachable(1, true).set_writable(1, true);
    assert_eq!(fixture.settle(), build_doubt(0, SourceOfPrimary));
}

#[test]
fn source_outside_the_config_and_a_chain_cause_no_doubt() {
    let mut fixture = Fixture::start(true);
    fixture.set_source(0, 7, Connected).assert_stays_undisputed();
    fixture.set_source(2, 1, Connected).set_writable(2, true).assert_stays_undisputed();
    fixture.set_source(0, 7, Stopped).assert_stays_undisputed();
}

#[test]
fn reload_away_from_a_live_primary_waits_until_that_is_read_only() {
    let mut fixture = Fixture::start(true);
    fixture.promote(1).settle();
    fixture.replace_primary(&[1, 0, 2], Replacement::Reload);
    assert_eq!(fixture.settle_held(), build_doubt(0, SecondRoot));
    assert_eq!(fixture.set_writable(0, false).settle(), Undisputed);
}

#[test]
fn replica_address_that_leads_to_the_primary_causes_no_doubt() {
    let mut fixture = Fixture::start(true);
    fixture.servers[1] = fixture.servers[0].clone();
    fixture.assert_stays_undisputed();
}

#[test]
fn primary_that_returns_with_another_host_name_after_a_promotion_is_in_doubt() {
    for (has_gtids, keeps_channel) in [(true, false), (false, false), (true, true), (false, true)] {
        let mut fixture = Fixture::start(has_gtids);
        fixture.set_reachable(0, false).settle();
        fixture.promote(1);
        if keeps_channel {
            fixture.set_source(1, 0, Stopped);
        }
        fixture.settle();
        fixture.servers[0].identity.hostname = "recreated".into();
        fixture.set_reachable(0, true).replace_primary(&[0, 1, 2], Replacement::Redirect);
        assert_eq!(fixture.settle_held(), build_doubt(0, SecondRoot));
    }
}

#[test]
fn redirect_to_the_promoted_replica_causes_no_doubt() {
    let mut fixture = Fixture::start(false);
    fixture.set_reachable(0, false).settle();
    for offset in [100, 200] {
        fixture.servers[1].binlog_end = FilePosition::new("log.1", offset);
        fixture.promote(1).settle();
    }
    fixture.servers[0] = fixture.servers[1].clone();
    fixture.set_reachable(0, true).replace_primary(&[0, 1, 2], Replacement::Redirect);
    assert_eq!(fixture.settle(), Undisputed);
}

#[test]
fn redirect_to_an_unconfigured_server_supersedes_only_an_unwritten_stray() {
    for (gtids, expected) in
        [("1:1-9", Undisputed), ("1:1-9,2:1", build_doubt(0, LocalTransactions))]
    {
        let mut fixture = Fixture::start(true);
        fixture.promote(1).settle();
        fixture.set_reachable(0, false).set_history(1, gtids).settle();
        fixture.servers[0].identity = build_identity(7);
        fixture.set_reachable(0, true).replace_primary(&[0, 1, 2], Replacement::Redirect);
        assert_eq!(fixture.settle(), expected);
    }
}

impl Fixture {
    /// Observes the primary for `duration` after `delay`. Returns whether a discovery started.
    fn poll_slow_primary(&mut self, delay: Duration, duration: Duration) -> bool {
        let started = self.now + delay;
        self.now = started + duration;
        let observation = Observation { started, finished: self.now, ..self.servers[0].clone() };
        self.detector.observe_primary(observation)
    }
}

#[test]
fn distant_primary_starts_a_discovery_only_after_a_stall() {
    let (delay, duration) = (Duration::from_millis(200), Duration::from_millis(800));
    let mut fixture = Fixture::new(true);
    assert!(fixture.poll_slow_primary(delay, duration));
    assert!((0..20).all(|_| !fixture.poll_slow_primary(delay, duration)));
    assert!(fixture.poll_slow_primary(Duration::from_secs(2), duration));
    for _ in 0..2 {
        assert!(fixture.poll_slow_primary(delay, Duration::from_secs(3)));
    }
}

#[test]
fn discovery_times_out_although_gaps_restart_it() {
    let mut fixture = Fixture::new(true);
    let mut assess_after = |seconds| {
        assert!(fixture.poll_slow_primary(Duration::from_secs(seconds), Duration::ZERO));
        fixture.detector.assess(fixture.now)
    };
    assert_eq!([2, 2, 2, 2].map(&mut assess_after), [Pending, Pending, Pending, Undisputed]);
    // A long stall restarts the timeout too.
    assert_eq!([2, 30].map(&mut assess_after), [Pending, Pending]);
}

#[test]
fn rebuild_of_a_replica_causes_no_doubt_while_the_primary_stays_writable() {
    for has_new_uuid in [true, false] {
        let mut fixture = Fixture::start(true);
        fixture.set_reachable(1, false).settle();
        if has_new_uuid {
            fixture.servers[1].identity.source.uuid = "2".into();
        } else {
            fixture.set_history(1, "");
        }
        fixture.set_reachable(1, true).promote(1).assert_stays_undisputed();
        fixture.set_history(1, "1:1-9,2:1-50").assert_stays_undisputed();
        assert_eq!(fixture.set_source(2, 1, Connected).settle(), build_doubt(0, Followers));
        assert_eq!(fixture.set_source(2, 0, Connected).settle(), Undisputed);
        // It may have been promoted during an outage of the primary.
        fixture.set_reachable(0, false).settle();
        assert_eq!(fixture.set_reachable(0, true).settle(), build_doubt(0, LocalTransactions));
    }
}

#[test]
fn write_to_a_stopped_replica_causes_doubt_only_if_it_was_unlocked() {
    for (is_always_writable, expected) in
        [(true, Undisputed), (false, build_doubt(0, LocalTransactions))]
    {
        let mut fixture = Fixture::new(true);
        fixture.set_writable(1, is_always_writable).settle();
        fixture.set_writable(1, true).settle();
        assert_eq!(
            fixture.set_source(1, 0, Stopped).set_history(1, "1:1-9,2:1").settle(),
            expected
        );
    }
}

#[test]
fn without_gtids_a_stopped_writable_replica_is_a_root_unless_the_primary_has_a_follower() {
    for (receiver, expected) in [(Connected, Undisputed), (Stopped, build_doubt(0, SecondRoot))] {
        let mut fixture = Fixture::new(false);
        fixture.set_source(1, 0, Stopped).set_writable(1, true).set_source(2, 0, receiver);
        assert_eq!(fixture.settle(), expected);
    }
}
