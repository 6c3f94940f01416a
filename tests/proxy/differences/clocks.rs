//! A replica whose clock is wrong.

use std::{env, fs};

use super::{assert_reported, start_lab, wait_for_subjects};
use crate::support::{QUIET, Reader, await_logged};

/// `scripts/test` sets the variable. The default is where Debian installs the library.
fn find_libfaketime() -> String {
    let default = format!("/usr/lib/{}-linux-gnu/faketime/libfaketimeMT.so.1", env::consts::ARCH);
    let path = env::var("LIBFAKETIME").unwrap_or(default);
    assert!(fs::exists(&path).unwrap(), "{path} is missing: run scripts/test or set LIBFAKETIME");
    path
}

#[test]
fn reads_of_the_time_avoid_a_replica_with_clock_skew() {
    let (lab, _admin) = start_lab("CREATE VIEW past AS SELECT n FROM quiet WHERE NOW() > 0", "");
    Reader::new(&lab).await_replica("SELECT n FROM past", 0);
    let library = find_libfaketime();
    let set_replica_clock = |offset| {
        let environment = [
            ("LD_PRELOAD", &*library),
            ("FAKETIME", offset),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
            // With this workaround of libfaketime's, MySQL responds very slowly or does not start.
            ("FAKETIME_FORCE_MONOTONIC_FIX", "0"),
        ];
        lab.replicas()[0].restart_with(&[], &environment);
        let mut reader = Reader::new(&lab);
        reader.await_replica(QUIET, 0);
        reader
    };

    let mut reader = set_replica_clock("-30");
    for call in ["NOW(6)", "CURRENT_TIMESTAMP", "SYSDATE()", "UTC_DATE", "UNIX_TIMESTAMP()"] {
        reader.assert_on("primary", &format!("{QUIET} WHERE {call} > 0"), 0);
    }
    reader.assert_on("primary", "SELECT n FROM past", 0);
    reader.await_replica(&format!("{QUIET} WHERE UNIX_TIMESTAMP('2020-01-01') > 0"), 0);
    await_logged(&lab.proxy, &["replica_differs"]);
    assert_reported(&lab, "s behind the primary's, so it gets no reads that use the current time");

    drop(reader);

    set_replica_clock("+0").await_replica("SELECT n FROM past", 0);
    wait_for_subjects(&lab, &[]);

    let mut reader = set_replica_clock("+2");
    assert_reported(&lab, "s ahead of the primary's");
    reader.assert_on("primary", "SELECT n FROM past", 0);
}
