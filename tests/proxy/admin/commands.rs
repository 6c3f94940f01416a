//! `sluice drain`, `resume` and `reload`, and what all the commands have in common.

use std::process::Command;
use std::{fs, thread};

use serde_json::Value;
use sluice_lab::{Signal, Sql};

use super::rig::{BEARER, TOKEN, assert_has, edit, lab, lone, run};
use crate::support::{QUIET, Reader, SLUICE, await_logged, await_running, hinted};

#[test]
fn a_drained_replica_gets_no_reads_until_it_is_resumed() {
    let (lab, admin) = lab("", "");
    let mut reader = Reader::new(&lab);
    reader.await_fresh_replicas();
    assert_has(&run(&lab.proxy, "drain replica1", 0), "none is running");
    reader.assert_on("replica2", QUIET, 0);
    reader.assert_on("primary", &hinted("using=replica1", QUIET), 0);
    run(&lab.proxy, "reload", 0);
    assert_eq!(admin.status()["servers"][1]["state"], "drained");
    assert_has(&admin.get("/metrics"), "sluice_server_drained{server=\"replica1\"} 1");
    reader.assert_on("replica2", QUIET, 0);

    run(&lab.proxy, "resume replica1", 0);
    reader.await_on("replica1", QUIET, 0);
    for words in ["drain primary", "resume a/b"] {
        assert_has(&run(&lab.proxy, words, 1), "the replicas are replica1, replica2");
    }
}

#[test]
fn drain_succeeds_only_once_the_running_reads_have_ended() {
    let (lab, admin) = lab("", "");
    let mut reader = Reader::new(&lab);
    reader.await_fresh_replicas();
    let (replica, mut client) = (&lab.replicas()[0], reader.client);
    let mut blocker = replica.root();
    blocker.run("SET sql_log_bin = 0; LOCK TABLES shop.quiet WRITE");
    thread::scope(|scope| {
        let read = scope.spawn(move || client.one::<i64>(&hinted("using=replica1", QUIET)));
        await_running(replica, "%using=replica1");
        assert_eq!(admin.status()["servers"][1]["running"], 1);
        assert_has(&run(&lab.proxy, "drain replica1", 1), "still running 1");

        run(&lab.proxy, "resume replica1", 0);
        let drain = scope.spawn(|| run(&lab.proxy, "drain replica1", 0));
        admin.await_status("the drain", |status| status["servers"][1]["drained"] == true);
        drop(blocker);
        assert_has(&drain.join().unwrap(), "none is running");
        assert_eq!(read.join().unwrap(), 0);
    });
}

#[test]
fn reload_reports_what_became_of_the_file() {
    let own = lone("127.0.0.1", TOKEN);
    edit(&own.proxy, "replica1", "renamed");
    for (mistake, says) in [
        ("threads = 0", "config.toml:2: threads: expected"),
        ("thraeds = 1", "config.toml:2: thraeds: unknown key"),
        ("threads: 1", "config.toml:2: "),
    ] {
        edit(&own.proxy, "primary.", &format!("{mistake}\nprimary."));
        let said = run(&own.proxy, "reload", 1);
        assert!(said.contains("not reloaded") && said.contains(says), "{said}");
        edit(&own.proxy, &format!("{mistake}\n"), "");
        assert_has(&run(&own.proxy, "status", 0), "replica1");
    }
    assert_eq!(run(&own.proxy, "reload", 0), "Reloaded.\n");
    assert_eq!(own.admin.status()["servers"][1]["name"], "renamed");
    edit(&own.proxy, "primary.", "threads = 1023\nprimary.");
    assert_has(&run(&own.proxy, "reload", 0), "only a restart changes threads");
}

#[test]
fn reload_adds_changes_and_removes_the_token() {
    let own = lone("0.0.0.0", "");
    let resume = |header| own.admin.ask("POST /api/replicas/replica1/resume", &[header]).status;
    edit(&own.proxy, "[admin]\n", &format!("[admin]\n{TOKEN}"));
    assert_eq!(resume(BEARER), 403);
    assert_has(&run(&own.proxy, "drain replica1", 1), "is not the one in force");
    run(&own.proxy, "reload", 0);
    assert_eq!(resume(BEARER), 200);

    fs::write(own.proxy.config_path().with_file_name("token"), "barley\n").unwrap();
    edit(&own.proxy, "'sesame'", "{ file = 'token' }");
    assert_has(&run(&own.proxy, "drain replica1", 1), "run sluice reload or send SIGHUP");
    assert_eq!(own.admin.ask("POST /api/reload", &["Authorization: Bearer rye"]).status, 401);
    run(&own.proxy, "reload", 0);
    assert_eq!((resume(BEARER), resume("Authorization: Bearer barley")), (401, 200));

    edit(&own.proxy, "token = { file = 'token' }", "");
    assert_has(&run(&own.proxy, "reload", 1), "SIGHUP");
    own.proxy.signal(Signal::HUP);
    sluice_lab::wait_for("no token", || resume("Authorization: Bearer barley") == 403);
    await_logged(&own.proxy, &["has no token"]);
}

#[test]
fn the_commands_need_only_the_admin_section() {
    let own = lone("127.0.0.1", TOKEN);
    edit(&own.proxy, "'app-secret'", "{ env = 'SLUICE_UNSET' }");
    run(&own.proxy, "drain replica1", 0);

    let mut before = Command::new(SLUICE);
    before.arg("--config").arg(own.proxy.config_path()).args(["status", "--json"]);
    let status: Value = serde_json::from_slice(&before.output().unwrap().stdout).unwrap();
    assert_eq!(status["servers"][1]["drained"], true);

    edit(&own.proxy, "'sesame'", "{ env = 'SLUICE_UNSET_TOKEN' }");
    assert_has(&run(&own.proxy, "health", 1), "not ready");
    for words in ["status", "resume replica1"] {
        assert_has(&run(&own.proxy, words, 1), "SLUICE_UNSET_TOKEN is not set");
    }
    fs::write(own.proxy.config_path(), "").unwrap();
    assert_has(&run(&own.proxy, "status", 1), "add [admin]");
}
