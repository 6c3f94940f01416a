//! Waits for Sluice to get over a fault. So the next one strikes a system in full use, and a
//! Sluice that stays safe by never trusting a replica or a filter again fails the run.

use sluice_lab::mysql::Conn;
use sluice_lab::{SCHEMA, Sql, wait_for};

use crate::stage::Stage;

/// On a busy machine, `strict` seldom gets its probe in time to use a replica or a filter.
const CAUSAL: &str = "/* sluice: consistency=causal */";

/// Until each Sluice has acknowledged a new write of the workload.
pub fn await_writes(stage: &Stage) {
    let since = stage.now();
    for index in 0..stage.sluices.len() {
        wait_for(&format!("sluice {index} to take a write"), || {
            let history = stage.history();
            history.since(since).any(|own| own.sluice == index && own.is_acknowledged_write())
        });
    }
}

/// Until each Sluice reads from each replica in its file, and stops lookups. These reads are no
/// part of the history, and do not count towards its coverage.
pub fn await_full_service(stage: &Stage) {
    let file = stage.file();
    let is_filed = |place: &usize| file.primary == *place || file.replicas.contains(place);
    for (index, sluice) in stage.sluices.iter().enumerate() {
        let mut client = Conn::new(sluice.proxy.options().db_name(Some(SCHEMA))).unwrap();
        for place in stage.followers().into_iter().filter(is_filed) {
            wait_for(&format!("sluice {index} to read from server {place}"), || {
                client.one::<usize>(&format!("{CAUSAL} SELECT place FROM server")) == place
            });
        }
        wait_for(&format!("sluice {index} to stop a lookup"), || {
            client.run(&format!("{CAUSAL} SELECT k FROM quiet_keys WHERE k = -1"));
            sluice.journal.take_stopped_lookups(client.connection_id()) > 0
        });
    }
}
