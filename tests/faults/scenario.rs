//! One run: rounds of every fault in random order under the workload, and then the verdict.

use std::thread;
use std::time::Duration;

use sluice_lab::{Random, seed, setting};

use crate::faults::{self, Saboteur};
use crate::history::{Impact, Upset};
use crate::resources::{self, Sample};
use crate::stage::Stage;
use crate::{checker, coverage, recovery, reloads, tables, workload};

/// A filter stays down twice as long each time that it loses the primary's log. So after that
/// many faults of the primary, a reload replaces the filters.
const LIVES_OF_A_FILTER: usize = 3;
/// Between faults, for the clients to use what has just come back.
const CALM: Duration = Duration::from_millis(200);

pub fn run(consistency: &'static str, sluices: usize) {
    let length = Duration::from_secs(setting("SLUICE_FAULT_SECONDS").unwrap_or(0));
    let stage = Stage::set(consistency, sluices, seed());
    let samples = workload::during(&stage, || upset(&stage, length));
    tables::audit(&stage);

    println!("{consistency}, after {:.0?}:", stage.now());
    let mut complaints = coverage::report(&stage);
    for (sluice, samples) in stage.sluices.iter().zip(samples) {
        println!("{}", resources::table(&samples));
        complaints.extend(resources::growth(&samples));
        complaints.extend(sluice.journal.tally().alarms);
    }
    let anomalies = checker::check(&stage.history());
    complaints.extend((!anomalies.is_empty()).then(|| checker::summary(&anomalies)));
    assert!(complaints.is_empty(), "SLUICE_SEED={}\n{}", stage.seed, complaints.join("\n"));
}

/// Returns each Sluice's use of resources after each fault.
fn upset(stage: &Stage, length: Duration) -> Vec<Vec<Sample>> {
    let mut saboteur = Saboteur { stage, random: Random(stage.seed), has_time: false };
    let (mut samples, mut primary_faults) = (vec![Vec::new(); stage.sluices.len()], 0);
    recovery::await_full_service(stage);
    loop {
        let mut round = faults::ALL;
        saboteur.random.shuffle(&mut round);
        for fault in round {
            if saboteur.has_time && stage.now() > length {
                return samples;
            }
            let start = stage.now();
            println!("{start:8.2?} {} {fault:?}", stage.file().consistency);
            let impact = saboteur.inflict(fault);
            recovery::await_writes(stage);
            let (name, may_cut_reads) = (format!("{fault:?}"), fault.may_cut_reads());
            let upset = Upset { name, time: start..stage.now(), impact, may_cut_reads };
            stage.history().upsets.push(upset);
            recovery::await_full_service(stage);
            thread::sleep(CALM);
            for (sluice, samples) in stage.sluices.iter().zip(&mut samples) {
                samples.push(Sample::take(sluice.proxy.pid(), stage.now()));
            }
            primary_faults += usize::from(impact != Impact::Nothing);
            if primary_faults == LIVES_OF_A_FILTER {
                primary_faults = 0;
                reloads::renew_filters(stage);
            }
        }
        saboteur.has_time = true;
    }
}
