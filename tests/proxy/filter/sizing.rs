//! Tables that are far larger than the server thinks.

use sluice_lab::{Cluster, Lease, Sql};

use super::gate::Gate;
use super::rig::{ANSWERING, Rig, SCAN, filters, numbers};
use crate::support::PATIENT;

const FIRST_PAGE: &str = "IS NOT NULL ORDER BY";

/// A table with so many hundred thousand keys, from 100 on. The filter is sized, for `capacity`,
/// while it is still empty, and the follower hears of none of them.
pub fn underestimated<'a>(cluster: &'a Cluster, lots: u32, top: &str, capacity: u32) -> Rig<'a> {
    let gate = Gate::before(cluster.primary());
    gate.hold(FIRST_PAGE);
    let config = format!("{top}\n{PATIENT}{}capacity = {capacity}\n", filters("t"));
    let mut rig = Rig::launch(cluster, gate, &config);
    rig.gate.await_held();
    rig.root.run("SET sql_log_bin = 0");
    for start in (0..lots).map(|lot| 100 + lot * 100_000) {
        rig.root
            .run(&format!("INSERT INTO t SELECT n + {start} FROM {} ORDER BY 1", numbers(100_000)));
    }
    rig.gate.release();
    rig
}

pub const EMPTY: &str =
    "CREATE TABLE t (k INT PRIMARY KEY) STATS_PERSISTENT = 1 STATS_AUTO_RECALC = 0";

#[test]
fn a_filter_is_extended_without_a_second_scan() {
    let cluster = Lease::shared(EMPTY);
    let mut rig = underestimated(&cluster, 2, "", 84_000);
    rig.await_logged("t", ANSWERING);
    rig.assert_holds("t", &["100", "80099", "80100", "180100", "200099"]);
    assert_eq!((rig.logged("t", "extended"), rig.gate.count(SCAN)), (1, 1));
    let filter = &rig.admin.status()["filters"][0];
    let (keys, bytes) = (filter["keys"].as_u64().unwrap(), filter["bytes"].as_u64().unwrap());
    // Room for as many again, at about two bytes each.
    assert!((199_000..=200_000).contains(&keys) && (700_000..900_000).contains(&bytes), "{filter}");
    assert_eq!(filter["building"], false);
}

#[test]
fn a_filter_that_is_far_too_small_is_given_up_early() {
    let cluster = Lease::shared(EMPTY);
    let mut rig = underestimated(&cluster, 1, "", 5000);
    rig.await_logged("t", ANSWERING);
    rig.assert_holds("t", &["100", "100099"]);
    rig.assert_built_once("t");
    // Two pages before it is given up, and then eleven in each pass.
    let pages = rig.gate.count("ORDER BY `k` LIMIT 10000");
    assert!(rig.gate.count(SCAN) == 2 && [13, 24].contains(&pages), "{pages}");
}
