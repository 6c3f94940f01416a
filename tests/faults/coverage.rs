//! Whether a run did enough for a clean history to mean anything.

use crate::faults::{self, Fault};
use crate::history::{Action, Operation, Outcome};
use crate::stage::Stage;
use crate::tables::COUNTERS;

/// Prints what each Sluice did, and returns what never happened.
pub fn report(stage: &Stage) -> Vec<String> {
    let history = stage.history();
    let times = |fault: Fault| {
        let name = format!("{fault:?}");
        history.upsets.iter().filter(|upset| upset.name == name).count()
    };
    let missing = faults::ALL.into_iter().filter(|fault| times(*fault) == 0);
    let mut gaps: Vec<_> = missing.map(|fault| format!("there was no {fault:?}")).collect();
    let promotions = times(Fault::Switchover) + times(Fault::Failover);
    println!("{} faults, {promotions} of them promotions", history.upsets.len());

    for (index, sluice) in stage.sluices.iter().enumerate() {
        let tally = sluice.journal.tally();
        let count = |test: &dyn Fn(&Operation) -> bool| {
            history.operations.iter().filter(|own| own.sluice == index && test(own)).count()
        };
        let writes = |outcome| count(&|own| own.write().is_some_and(|own| own.outcome == outcome));
        let committed = |own: &Operation| {
            own.is_acknowledged_write() && own.write().is_some_and(|write| write.is_transaction)
        };
        let on_replica = |own: &Operation| {
            let read = own.read().filter(|read| !read.found.is_empty());
            read.and_then(|read| read.source).is_some_and(|source| source.is_replica)
        };
        let by_row = |own: &Operation| {
            let read = own.read().filter(|read| read.table == COUNTERS);
            read.and_then(|read| read.source).is_some_and(|source| source.is_replica)
        };
        let needed = [
            ("logins", count(&|own| matches!(own.action, Action::LogIn))),
            ("acknowledged writes", writes(Outcome::Acknowledged)),
            ("committed transactions", count(&committed)),
            ("undone writes", writes(Outcome::Undone)),
            ("reads", count(&|own| own.read().is_some())),
            ("scans that found rows on a replica", count(&on_replica)),
            ("lookups by primary key on a replica", count(&by_row)),
            ("stopped lookups", tally.stopped_lookups.values().sum()),
        ];
        let others = [
            ("writes with an unknown outcome", writes(Outcome::Unknown)),
            ("errors", count(&|own| own.error.is_some())),
        ];
        let figures = needed.iter().chain(&others).map(|(what, count)| format!("{count} {what}"));
        println!("sluice {index}: {}", Vec::from_iter(figures).join(", "));
        let none = needed.iter().filter(|(_, count)| *count == 0);
        gaps.extend(none.map(|(what, _)| format!("sluice {index} had no {what}")));
        if tally.promotions != promotions {
            let followed = tally.promotions;
            gaps.push(format!("sluice {index} followed {followed} promotions of {promotions}"));
        }
    }
    gaps
}
