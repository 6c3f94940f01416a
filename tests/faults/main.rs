//! Clients record a history while the servers, the network and the configuration are upset, and
//! a checker then holds that history against Sluice's promises.
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `SLUICE_SEED` | repeats a run's faults and statements, though not its timing | new each time |
//! | `SLUICE_FAULT_SECONDS` | each scenario goes on for at least this long | every fault once |

mod checker;
mod client;
mod config;
mod coverage;
mod faults;
mod history;
mod journal;
mod recovery;
mod reloads;
mod resources;
mod scenario;
mod stage;
mod tables;
mod workload;

use sluice_lab::{seed, wait_for};

use checker::Kind;
use stage::Stage;

#[test]
fn one_sluice_under_causal_keeps_its_promises() {
    scenario::run("causal", 1);
}

#[test]
fn two_sluices_under_strict_keep_their_promises() {
    scenario::run("strict", 2);
}

/// `eventual` with a long `max_lag` is Sluice without its test of freshness.
#[test]
fn without_the_freshness_test_the_checker_finds_old_answers() {
    let stage = Stage::set("eventual", 1, seed());
    let expected = [Kind::StaleRead, Kind::BackInTime, Kind::FalseMiss];
    workload::during(&stage, || {
        recovery::await_full_service(&stage);
        let _frozen = stage.cluster.freeze();
        wait_for(&format!("the checker to find each of {expected:?}"), || {
            let found = checker::check(&stage.history());
            expected.iter().all(|kind| found.iter().any(|anomaly| anomaly.kind == *kind))
        });
    });
    tables::audit(&stage);
    let found = checker::check(&stage.history());
    println!("{}", checker::summary(&found));
    assert!(found.iter().all(|anomaly| expected.contains(&anomaly.kind)), "and nothing else");
}
