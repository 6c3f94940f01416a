use super::Candidates::{AfterProbe, Primary};
use super::*;
use crate::config::Consistency::{self, Causal, Eventual, Strict};

/// A read at 5000 ms, of tables that were last written at 4500.
fn read() -> Freshness {
    Freshness {
        arrival: at(5000),
        last_write: Some(at(4500)),
        catalog_as_of: at(4900),
        primary_last_seen: None,
    }
}

fn policy(consistency: Consistency, replicas: ReplicaSet) -> Policy {
    let max_lag = Duration::from_secs(1);
    Policy { replicas, consistency, max_lag, wait: Duration::ZERO, is_bound: false }
}

/// With a `max_lag` of 1000 ms, among replicas that are fresh as of these times.
fn judge(consistency: Consistency, read: Freshness, replicas: &[u64]) -> Candidates {
    candidates(&policy(consistency, (0..replicas.len()).collect()), &read, |replica| Standing {
        fresh_as_of: at(replicas[replica]),
        compared_with: at(replicas[replica]),
    })
}

fn only(replicas: &[usize]) -> Candidates {
    Candidates::Replicas(set(replicas))
}

#[test]
fn a_causal_read_needs_a_sample_from_after_the_last_write() {
    assert_eq!(judge(Causal, read(), &[4499, 4500, 4501, 4990]), only(&[2, 3]));
    assert_eq!(judge(Causal, read(), &[4500]), Primary(Reason::RecentWrite));
}

#[test]
fn only_an_eventual_read_ignores_a_write_in_flight() {
    let read = Freshness { last_write: None, ..read() };
    assert_eq!(judge(Causal, read, &[5001]), Primary(Reason::WriteInFlight));
    assert_eq!(judge(Strict, read, &[5001]), Primary(Reason::WriteInFlight));
    assert_eq!(judge(Eventual, read, &[4200]), only(&[0]));
}

#[test]
fn max_lag_bounds_even_tables_that_were_never_written() {
    let read = Freshness { last_write: Some(Moment::NEVER), ..read() };
    for consistency in [Causal, Eventual] {
        assert_eq!(judge(consistency, read, &[3999, 4000]), only(&[1]));
        assert_eq!(judge(consistency, read, &[0, 3999]), Primary(Reason::Lag));
    }
}

#[test]
fn a_replica_out_of_service_is_not_recent_even_just_after_start_up() {
    let read = Freshness { arrival: at(10), catalog_as_of: at(5), ..read() };
    assert_eq!(judge(Eventual, read, &[0]), Primary(Reason::NoReplica));
}

#[test]
fn a_fresh_replica_that_the_policy_excludes_is_not_used() {
    let standing = |replica| Standing { fresh_as_of: at([4900, 4400][replica]), ..<_>::default() };
    let judged = candidates(&policy(Causal, set(&[1])), &read(), standing);
    assert_eq!(judged, Primary(Reason::RecentWrite));
}

#[test]
fn a_strict_read_waits_for_one_probe_from_after_its_arrival() {
    assert_eq!(judge(Strict, read(), &[4999, 5000]), AfterProbe);
    assert_eq!(judge(Strict, read(), &[4999, 5001]), only(&[1]));
    assert_eq!(judge(Strict, read(), &[3000]), Primary(Reason::Lag));
    let behind = |_| Standing { fresh_as_of: at(4999), compared_with: at(5001) };
    let judged = candidates(&policy(Strict, set(&[0])), &read(), behind);
    assert_eq!(judged, Primary(Reason::RecentWrite));
}

#[test]
fn a_catalog_older_than_max_lag_is_not_relied_on() {
    let read = Freshness { catalog_as_of: at(3999), ..read() };
    assert_eq!(judge(Causal, read, &[4900]), Primary(Reason::SchemaChange));
}

#[test]
fn without_a_primary_replicas_that_reached_its_last_sample_go_on() {
    let read = Freshness { arrival: at(90_000), primary_last_seen: Some(at(4900)), ..read() };
    assert_eq!(judge(Causal, read, &[4800, 4900]), only(&[1]));
    assert_eq!(judge(Eventual, read, &[4800]), Primary(Reason::Lag));
    assert_eq!(judge(Strict, read, &[4900]), Primary(Reason::Lag));
    let written_since = Freshness { last_write: Some(at(4950)), ..read };
    assert_eq!(judge(Causal, written_since, &[4900]), Primary(Reason::RecentWrite));
}
