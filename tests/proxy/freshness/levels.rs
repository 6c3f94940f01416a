//! What `consistency` and `max_lag` promise.

use std::thread;
use std::time::Duration;

use sluice_lab::Sql;

use crate::support::*;

#[test]
fn each_consistency_sees_what_it_promises() {
    let rules = "[[rule]]\ntable = 'exact'\nconsistency = 'strict'\n\
                 [[rule]]\ntable = 'loose'\nconsistency = 'eventual'\n";
    let lab = lab(&tables("exact loose"), &format!("{PATIENT}{rules}"));
    let (exact, loose) = ("SELECT n FROM exact", "SELECT n FROM loose");
    let mut reader = Reader::new(&lab);
    reader.await_fresh_replicas();
    reader.await_replica(exact, 0);
    let frozen = lab.freeze();

    lab.direct().run("UPDATE exact SET n = 1; UPDATE item SET n = 1");
    reader.assert_on("primary", exact, 1);
    reader.assert_on("primary", &hinted("consistency=strict", ITEM), 1);
    reader.assert_on("primary", "SELECT item.n FROM item, exact", 1);
    reader.await_replica(ITEM, 0);
    reader.await_replica(&hinted("consistency=causal", exact), 0);

    reader.client.run("UPDATE loose SET n = 1; UPDATE item SET n = 2");
    reader.await_replica(loose, 0);
    reader.await_replica(&hinted("consistency=eventual", ITEM), 0);
    reader.assert_on("primary", &hinted("consistency=causal", loose), 1);
    reader.assert_on("primary", "SELECT loose.n FROM loose, quiet", 1);

    drop(frozen);
    reader.await_replica(exact, 1);
}

#[test]
fn no_read_is_older_than_its_rules_max_lag() {
    let rules = "[[rule]]\ntable = 'loose'\nconsistency = 'eventual'\n\
                 [[rule]]\ntable = ['item', 'loose']\nmax_lag = '400ms'\n";
    let lab = lab(&tables("loose"), &format!("{PATIENT}{rules}"));
    let mut reader = Reader::new(&lab);
    reader.await_replica(ITEM, 0);
    let frozen = lab.freeze();
    lab.direct().run("UPDATE item SET n = 1; UPDATE loose SET n = 1");
    thread::sleep(Duration::from_millis(400));
    reader.assert_on("primary", ITEM, 1);
    reader.assert_on("primary", "SELECT n FROM loose", 1);
    reader.assert_on("primary", "SELECT item.n FROM quiet, item", 1);
    reader.await_replica(QUIET, 0);
    drop(frozen);
    reader.await_replica(ITEM, 1);
}
