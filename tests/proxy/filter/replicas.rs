//! Rows that a replica lacks must not be hidden by a filter, or by the cache of misses.

use sluice_lab::{Cluster, Lease, Sql, wait_for};

use super::ask::lookup;
use super::gate::Gate;
use super::rig::{ANSWERING, Rig, filters, numbers};
use crate::admin::rig::{assert_has, run};
use crate::support::PATIENT;

/// The table has the keys from 100 to 12,099. The first replica lacks 10,200 to 10,300.
fn lease_cluster_with_gap() -> Lease {
    let cluster = Lease::shared(&format!(
        "CREATE TABLE t (id INT PRIMARY KEY, k INT, KEY (k)); INSERT INTO t SELECT n, n + 100 FROM {}",
        numbers(12_000)
    ));
    let mut replica = cluster.replicas()[0].root();
    replica.run("SET sql_log_bin = 0; DELETE FROM shop.t WHERE k BETWEEN 10200 AND 10300");
    cluster
}

/// Also returns the gate in front of `replica1`.
fn start_proxy(cluster: &Cluster, primary_gate: Gate) -> (Rig<'_>, Gate) {
    let replica_gate = Gate::before(&cluster.replicas()[0]);
    let replica =
        format!("[[replica]]\nname = 'replica1'\naddress = '{}'\n", replica_gate.address());
    let config = format!("threads = 1\n{PATIENT}{}{replica}", filters("t"));
    (Rig::launch(cluster, primary_gate, &config), replica_gate)
}

#[test]
fn filter_is_built_from_primary_and_has_keys_that_replica_lacks() {
    let cluster = lease_cluster_with_gap();
    let (mut rig, replica_gate) = start_proxy(&cluster, Gate::before(cluster.primary()));
    rig.await_logged("t", ANSWERING);
    run(&rig.proxy, "drain replica1", 0);
    rig.assert_holds("t", &["100", "10250", "12099"]);
    assert_eq!(replica_gate.count("FORCE INDEX"), 0);
}

#[test]
fn progress_reports_server_and_row_count() {
    let cluster = lease_cluster_with_gap();
    let primary_gate = Gate::before(cluster.primary());
    primary_gate.hold("`k` > ");
    let (rig, _replica_gate) = start_proxy(&cluster, primary_gate);
    let status = rig
        .admin
        .await_status("a page", |status| status["filters"][0]["progress"]["rows"] == 10_000);
    let progress = &status["filters"][0]["progress"];
    assert_eq!(status["filters"][0]["state"], "building");
    assert!(progress["server"] == "primary" && progress["step"] == "scanning", "{progress}");
    let expected = progress["expected_rows"].as_u64().unwrap();
    assert!((10_000..20_000).contains(&expected), "{expected}");
    let line = format!("shop.t.k: scanning: 10000 of about {expected} rows, on primary");
    assert_has(&run(&rig.proxy, "status", 0), &line);
    assert_has(&rig.admin.get("/metrics"), "sluice_filter_scanned_rows{filter=\"shop.t.k\"} 10000");
    rig.gate.release();
    rig.await_logged("t", ANSWERING);
    assert!(rig.admin.status()["filters"][0]["progress"].is_null());
}

#[test]
fn miss_is_cached_only_after_primary_confirms_it() {
    let cluster = lease_cluster_with_gap();
    let (mut rig, replica_gate) = start_proxy(&cluster, Gate::before(cluster.primary()));
    rig.await_logged("t", ANSWERING);
    rig.root.run("DELETE FROM t WHERE k = 500");
    cluster.sync();

    let deleted = lookup("t", "500");
    wait_for("the replica to serve the lookup", || {
        rig.ask(&deleted);
        replica_gate.count("= 500") > 0
    });
    wait_for("the miss to be cached", || {
        let query_count = replica_gate.count("= 500");
        let (answer, skipped_primary) = rig.ask_exactly(&deleted);
        assert_eq!(answer.text, "empty");
        skipped_primary && replica_gate.count("= 500") == query_count
    });

    let missing_on_replica = lookup("t", "10250");
    wait_for("the replica's miss", || rig.ask_exactly(&missing_on_replica).0.text == "empty");
    run(&rig.proxy, "drain replica1", 0);
    assert_ne!(rig.ask_exactly(&missing_on_replica).0.text, "empty");
}
