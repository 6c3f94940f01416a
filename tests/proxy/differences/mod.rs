//! Servers that differ give the primary's results.

mod clocks;
mod grants;
mod time_zones;
mod variables;

use serde_json::Value;
use sluice_lab::{Lab, Options, Server, Sql};

use crate::admin::rig::{self, Admin, TOKEN};
use crate::support::{PATIENT, SLUICE, await_logged, tables};

const DIFFERS: &str = "the replica differs from the primary";

/// A primary and one replica that the test may reconfigure, with the tables `item` and `quiet`.
fn start_lab(setup: &str, config: &str) -> (Lab, Admin) {
    let (options, admin) = (Options { replicas: 1, ..Options::default() }, Admin::new());
    let config = format!("{PATIENT}{config}{}", admin.section("127.0.0.1", TOKEN));
    (Lab::private(SLUICE, &options, &(tables("item quiet") + setup), &config), admin)
}

/// Runs `sql` without logging it, so that only `server` changes.
#[track_caller]
fn run_locally(server: &Server, sql: &str) {
    server.root().run(&format!("SET sql_log_bin = 0; {sql}"));
}

fn list_subjects(lab: &Lab) -> Vec<String> {
    let status: Value = serde_json::from_str(&rig::run(&lab.proxy, "status --json", 0)).unwrap();
    let differences = status["servers"][1]["differences"].as_array().unwrap();
    differences.iter().map(|difference| difference["subject"].as_str().unwrap().into()).collect()
}

#[track_caller]
fn wait_for_subjects(lab: &Lab, expected: &[&str]) {
    sluice_lab::wait_for(&format!("the differences {expected:?}"), || {
        list_subjects(lab) == expected
    });
}

/// The log, `sluice status` and `sluice check` must all have `text`.
#[track_caller]
fn assert_reported(lab: &Lab, text: &str) {
    await_logged(&lab.proxy, &[DIFFERS, text]);
    rig::assert_has(&rig::run(&lab.proxy, "status", 0), text);
    rig::assert_has(&rig::run(&lab.proxy, "check", 0), text);
}
