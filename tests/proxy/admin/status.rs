//! What `/api/status` and `sluice status` say about servers, reads, filters and shapes.

use std::thread;

use serde_json::{Value, json};
use sluice_lab::mysql::prelude::Queryable;
use sluice_lab::{Sql, wait_for};

use super::rig::{assert_has, edit, lab, run};
use crate::support::{ITEM, QUIET, hinted};

fn shape<'a>(status: &'a Value, sql: &str) -> &'a Value {
    let mut shapes = status["shapes"].as_array().unwrap().iter();
    shapes.find(|shape| shape["sql"] == sql).unwrap_or(&Value::Null)
}

/// Such as `primary rule 3, replica fresh 1`.
fn routes(counts: &Value) -> String {
    let each = counts.as_array().unwrap().iter().map(|own| {
        assert!(own["meaning"].as_str().unwrap().ends_with('.'));
        format!("{} {} {}", own["route"], own["reason"], own["count"]).replace('"', "")
    });
    each.collect::<Vec<_>>().join(", ")
}

fn replicas_serve(status: &Value) -> bool {
    [1, 2].iter().all(|place| status["servers"][place]["state"] == "serving")
}

#[test]
fn a_read_counts_as_one_wherever_it_runs() {
    let (lab, admin) = lab("", "threads = 2\n[[rule]]\ntable = 'item'\nread = 'primary'");
    admin.await_status("the replicas", replicas_serve);
    let (mut client, mut other) = (lab.connect(), lab.connect());
    let anywhere = hinted("consistency=eventual", QUIET);
    (0..5).for_each(|_| [&mut client, &mut other].into_iter().for_each(|own| own.run(&anywhere)));
    (0..4).for_each(|_| client.exec_drop("SELECT n FROM item WHERE id = ?", (1,)).unwrap());
    (0..2).for_each(|_| client.run(&format!("{ITEM} FOR UPDATE")));
    for sql in ["BEGIN", QUIET, QUIET, QUIET, "UPDATE item SET n = 1", "COMMIT", "SHOW TABLES"] {
        client.run(sql);
    }
    other.run("SET autocommit = 0");
    other.run(QUIET);

    let status = admin.await_status("all reads", |status| status["reads"]["total"] == 20);
    let reads = &status["reads"];
    assert_eq!(
        routes(&reads["stayed_on_primary"]),
        "primary rule 4, primary transaction 3, primary locking_read 2, primary autocommit_off 1"
    );
    assert_eq!(json!([reads["replica"], reads["primary"], reads["sluice"]]), json!([10, 10, 0]));
    assert_eq!(reads["offloaded_ratio"], 0.5);
    assert_eq!(
        routes(&shape(&status, QUIET)["routes"]),
        "replica fresh 10, primary transaction 3, primary autocommit_off 1"
    );
    assert_eq!(shape(&status, "SELECT n FROM item WHERE id = ?")["count"], 4);

    let text = run(&lab.proxy, "status", 0);
    for part in ["50.0% of 20 reads offloaded", "It locks rows.", " ms ", "2 clients", QUIET] {
        assert_has(&text, part);
    }
    // As on the page, a share is of the reads that stayed.
    assert_has(&text, "20.0%  It locks rows.");
    wait_for("the history", || {
        let history: Value = serde_json::from_str(&admin.get("/api/history")).unwrap();
        history["samples"].as_array().unwrap().last().unwrap()["reads"]["replica"] == 10
    });
}

#[test]
fn servers_show_their_lag_their_pools_and_why_they_are_out() {
    let (lab, admin) = lab("", "[pool]\nmax_connections = 1\nwait = '1h'");
    edit(&lab.proxy, "max_lag = \"1h\"", "max_lag = \"200ms\"");
    run(&lab.proxy, "reload", 0);
    let status = admin.await_status("the replicas", replicas_serve);
    assert_eq!(status["servers"][0]["role"], "primary");
    assert_eq!(status["servers"][2]["address"], lab.replicas()[1].address());

    let (mut holder, mut waiter) = (lab.connect(), lab.connect());
    holder.run("BEGIN; UPDATE item SET n = 1");
    let frozen = lab.freeze();
    let waiting = thread::spawn(move || waiter.run("UPDATE item SET n = 2"));
    let full = json!({ "open": 1, "limit": 1, "waiting": 1 });
    admin.await_status("a full pool", |status| status["servers"][0]["connections"] == full);
    holder.run("COMMIT");
    waiting.join().unwrap();

    let status = admin.await_status("lag", |status| status["servers"][1]["state"] == "lagging");
    assert!(status["servers"][1]["lag_ms"].as_u64().unwrap() >= 200);
    drop(frozen);
    lab.replicas()[0].root().run("STOP REPLICA SQL_THREAD");
    let status = admin.await_status("a stop", |status| status["servers"][1]["state"] == "out");
    assert_eq!(status["servers"][1]["lag_ms"], Value::Null);
    let why = status["servers"][1]["why"].as_str().unwrap();
    assert_has(&run(&lab.proxy, "status", 0), &format!("replica1: {why}"));
}

#[test]
fn a_filter_that_is_not_answering_says_why() {
    let (lab, admin) = lab("", "[[filter]]\ntable = \"shop.absent\\u001b[2J\"\ncolumn = 'id'");
    let status = admin.await_status("a cause", |status| status["filters"][0]["state"] == "down");
    assert!(status["filters"][0]["why"].is_string());
    let text = run(&lab.proxy, "status", 0);
    assert_has(&text, "[2J.id: ");
    assert!(!text.contains('\x1b'));
}

#[test]
fn no_literal_is_shown_anywhere() {
    let (lab, admin) = lab("", "");
    let mut client = lab.connect();
    for sql in [
        "SELECT n FROM item WHERE id IN (4711471, 2) OR n = 'hush' OR n = \"hush\" /* hush */",
        "SELECT 0x4711471, x'47114710', b'1011011101111', N'hush' -- hush",
        "CREATE USER 'hush'@'hush' IDENTIFIED BY 'hush'",
        "SET PASSWORD FOR nobody = 'hush'",
        "CHANGE MASTER TO MASTER_PASSWORD = 'hush'",
        "SELECT 'hush",
        "SELECT 'it's hush'",
        "PREPARE p FROM 'SELECT n FROM item WHERE id = 4711471 OR n = ''hush'''",
        "EXECUTE p",
        "SET @a = 'hush'",
    ] {
        let _ = client.query_drop(sql);
    }
    client.exec_drop("SELECT ?, 'hush' AS last", ("hush",)).unwrap();
    let status =
        admin.await_status("the last", |status| shape(status, "SELECT ?, ? AS last")["count"] == 1);
    assert_eq!(shape(&status, "PREPARE p FROM ?")["count"], 1);
    assert_eq!(shape(&status, "SELECT n FROM item WHERE id = ? OR n = ?")["count"], 1);
    let mut shown =
        ["/", "/metrics", "/api/status", "/api/history"].map(|path| admin.get(path)).concat();
    shown += &run(&lab.proxy, "status", 0);
    for literal in ["hush", "4711471", "1011011101111"] {
        assert!(!shown.contains(literal), "{shown}");
    }
}

#[test]
fn shapes_that_never_repeat_hide_none_that_do() {
    let (lab, admin) = lab("", "");
    let mut client = lab.connect();
    let series = admin.get("/metrics").lines().count();
    for n in 0..3000 {
        client.run(&format!("SELECT 1 AS a{n}"));
        if n % 10 == 0 {
            client.run(&format!("{QUIET} WHERE id = {n}"));
        }
    }
    let usual = format!("{QUIET} WHERE id = ?");
    let status = admin.await_status("every run", |status| shape(status, &usual)["count"] == 300);
    assert_eq!(status["shapes"][0]["sql"], usual);
    assert_eq!(status["shapes"].as_array().unwrap().len(), 50);
    assert!(admin.get("/metrics").lines().count() < series + 50);
}
