//! The pace of a scan.

use std::thread;
use std::time::{Duration, Instant};

use sluice_lab::{Lease, Sql};

use super::gate::Gate;
use super::rig::{ANSWERING, Rig, filters, numbers, root};
use crate::support::{PATIENT, await_running};

const LOAD_SAMPLE: &str = "LIKE 'Questions'";
const BLOCKED_READ: &str = "SELECT n FROM locked";
/// The gate makes a page take this long.
const PAGE_TIME: Duration = Duration::from_millis(300);

#[test]
fn scan_of_large_table_yields_to_running_statements_and_small_table_does_not() {
    let cluster = Lease::shared(&format!(
        "CREATE TABLE locked (n INT);
         CREATE TABLE small (k INT PRIMARY KEY); INSERT INTO small SELECT n + 100 FROM {0};
         CREATE TABLE large (k INT PRIMARY KEY); INSERT INTO large SELECT k FROM small;
         INSERT INTO large SELECT n + 100000 FROM {1} ORDER BY 1",
        numbers(50_000),
        numbers(100_000),
    ));
    let (mut lock_holder, mut reader) = (root(&cluster), root(&cluster));
    lock_holder.run("LOCK TABLES locked WRITE");
    let reader = thread::spawn(move || reader.run(BLOCKED_READ));
    await_running(cluster.primary(), BLOCKED_READ);

    let gate = Gate::before(cluster.primary());
    gate.hold("`large` FORCE INDEX");
    let config = format!("{PATIENT}{}capacity = 5_000_000\n", filters("small large"));
    let mut rig = Rig::launch(&cluster, gate, &config);
    rig.await_logged("small", ANSWERING);
    rig.gate.await_held();
    assert_eq!(rig.gate.count(LOAD_SAMPLE), 0);

    rig.gate.hold("`k` > 169999");
    rig.gate.await_held();
    thread::sleep(PAGE_TIME);
    let released_at = Instant::now();
    rig.gate.hold("`k` > 179999");
    rig.gate.await_held();
    let delay = released_at.elapsed();
    assert!(delay >= 4 * PAGE_TIME, "the next page was read after {delay:?}");

    drop(lock_holder);
    reader.join().unwrap();
    rig.gate.release();
    rig.assert_holds("large", &["100", "170000", "199999"]);
}
