//! A rule's `wait`.

use sluice_lab::Options;

use super::*;

#[test]
fn a_read_under_a_wait_rule_waits_that_long_for_a_replica() {
    let rules = "[[rule]]\ntable = 'item'\nwait = '1s'\n[[rule]]\ntable = 'other'\nwait = '20ms'";
    let lab = lab(&tables("other"), &format!("{PATIENT}{rules}"));
    let mut reader = Reader::new(&lab);
    reader.await_fresh_replicas();
    let (mut value, mut in_a_row) = (0, 0);
    wait_for("reads straight after writes to reach the replicas", || {
        reader.client.run(BUMP);
        value += 1;
        in_a_row = if reader.server_of(ITEM, value) == "primary" { 0 } else { in_a_row + 1 };
        in_a_row == 20
    });
    let _frozen = lab.freeze();
    reader.client.run("DELETE FROM other");
    reader.assert_on("primary", "SELECT COUNT(*) FROM other", 0);
}

#[test]
fn a_read_that_waits_sees_a_write_that_showed_before_it_arrived_and_was_logged_after() {
    let setup = "CREATE TABLE loose (n INT) ENGINE = MyISAM; INSERT INTO loose VALUES (0);";
    let options = Options {
        replicas: 1,
        gtid: false,
        binlog_format: "STATEMENT".into(),
        ..Options::default()
    };
    let rule = format!("{PATIENT}[[rule]]\ntable = 'loose'\nwait = '1s'");
    let lab = Lab::private(SLUICE, &options, &(tables("item") + setup), &rule);
    let (mut reader, mut writer) = (Reader::new(&lab), lab.connect());
    reader.await_replica("SELECT n FROM loose", 0);
    let _frozen = lab.freeze();
    // After a write that has transactions, the other is logged only at the commit.
    ["BEGIN", BUMP, "UPDATE loose SET n = 1"].iter().for_each(|sql| writer.run(sql));
    thread::scope(|scope| {
        scope.spawn(|| {
            thread::sleep(Duration::from_millis(300));
            writer.run("COMMIT");
        });
        assert_eq!(reader.server_of("SELECT n FROM loose", 1), "primary");
    });
}

#[test]
fn strict_read_waits_for_replica_as_long_as_its_rule_says() {
    let rule = "[[rule]]\ntable = 'item'\nconsistency = 'strict'\nwait = '1s'";
    let lab = lab("", &format!("{PATIENT}{rule}"));
    let mut reader = Reader::new(&lab);
    reader.await_fresh_replicas();
    let _frozen = lab.freeze();
    reader.client.run(BUMP);
    let started = std::time::Instant::now();
    assert_eq!(reader.client.one::<i64>(ITEM), 1);
    assert!(started.elapsed() >= Duration::from_secs(1), "it waited {:?}", started.elapsed());
}
