//! `/healthz`, `/readyz` and `sluice health`.

use sluice_lab::{Lab, Options, Signal, Sql, wait_for};

use super::rig::{Admin, TOKEN, assert_has, edit, lab, lone, run};
use crate::support::{ITEM, PATIENT, SLUICE, tables};

#[track_caller]
fn await_readiness(admin: &Admin, status: u16, says: &str) {
    wait_for(says, || {
        let reply = admin.ask("GET /readyz", &[]);
        reply.status == status && reply.body.contains(says)
    });
    assert_eq!(admin.ask("GET /healthz", &[]).status, 200);
}

#[test]
fn it_is_not_ready_before_the_primary_is_found_nor_once_it_has_ended() {
    let mut own = lone("127.0.0.1", "");
    await_readiness(&own.admin, 503, "has not been found");
    assert_has(&run(&own.proxy, "health", 1), "has not been found");
    own.proxy.signal(Signal::TERM);
    own.proxy.await_exit();
    assert_has(&run(&own.proxy, "health", 1), "cannot reach Sluice at 127.0.0.1");
}

#[test]
fn it_answers_but_is_not_ready_while_transactions_finish() {
    let (mut lab, admin) = lab("", "");
    let mut client = lab.connect();
    client.run(&format!("BEGIN; {ITEM}"));
    assert_eq!(run(&lab.proxy, "health", 0), "ready\n");
    lab.proxy.signal(Signal::TERM);
    await_readiness(&admin, 503, "stopping");
    assert_eq!(admin.status()["ready"], false);
    client.run("COMMIT");
    assert!(lab.proxy.await_exit().success());
}

#[test]
fn without_a_primary_it_is_ready_for_as_long_as_a_replica_serves() {
    let admin = Admin::new();
    let config = PATIENT.to_owned() + &admin.section("0.0.0.0", TOKEN);
    let options = Options { replicas: 1, ..Options::default() };
    let lab = Lab::private(SLUICE, &options, &tables("item"), &config);
    admin.await_status("the replica", |status| status["servers"][1]["state"] == "serving");

    // As in a container, whose health check may have none of the secrets.
    edit(&lab.proxy, "'sesame'", "{ env = 'SLUICE_UNSET' }");
    assert_eq!(run(&lab.proxy, "health", 0), "ready\n");

    lab.primary().kill();
    await_readiness(&admin, 200, "reads only");
    let primary = &admin.status()["servers"][0];
    assert!(primary["state"] == "out" && primary["up"] == false && primary["why"].is_string());
    lab.replicas()[0].kill();
    await_readiness(&admin, 503, "no replica is serving");
    lab.primary().restart();
    await_readiness(&admin, 200, "ready\n");
}
