//! System time zones and time zone tables that differ.

use sluice_lab::Sql;

use super::{assert_reported, run_locally, start_lab, wait_for_subjects};
use crate::support::{QUIET, Reader};

const LOAD_ZONES: &str = "INSERT INTO mysql.time_zone VALUES ({a}, 'N'), ({b}, 'N');
    INSERT INTO mysql.time_zone_name VALUES ('Test/Equal', {a}), ('Test/Other', {b});
    INSERT INTO mysql.time_zone_transition_type VALUES ({a}, 0, 3600, 0, 'A'), ({b}, 0, {offset}, 0, 'B')";

fn build_zone_sql(first_id: u32, other_hours: u32) -> String {
    (LOAD_ZONES.replace("{a}", &first_id.to_string()))
        .replace("{b}", &(first_id + 1).to_string())
        .replace("{offset}", &(other_hours * 3600).to_string())
}

#[test]
fn system_time_zones_are_compared_by_their_rules() {
    let (lab, _admin) = start_lab("", "");
    // 2024-03-10 07:30 UTC, half an hour after daylight saving time began on the primary.
    let hour = "SELECT HOUR(FROM_UNIXTIME(1710055800)) FROM quiet";
    lab.primary().restart_with(&[], &[("TZ", "EST5EDT,M3.2.0/2,M11.1.0")]);
    lab.replicas()[0].restart_with(&[], &[("TZ", "EST5EDT,M3.2.0/3,M11.1.0")]);
    lab.sync();
    wait_for_subjects(&lab, &["system time zone"]);
    assert_reported(&lab, "its UTC offset is -05:00 and the primary's is -04:00");
    let mut reader = Reader::new(&lab);
    reader.client.run("SET time_zone = '+00:00'");
    reader.await_replica(hour, 7);
    let convert = "SELECT HOUR(CONVERT_TZ('2024-03-10 07:30', '+00:00', 'SYSTEM')) FROM quiet";
    reader.assert_on("primary", convert, 3);
    reader.client.run("SET time_zone = SYSTEM");
    reader.assert_on("primary", hour, 3);
    drop(reader);

    lab.replicas()[0].restart_with(&[], &[("TZ", "AAA5BBB,M3.2.0/2,M11.1.0")]);
    Reader::new(&lab).await_replica(hour, 3);
    wait_for_subjects(&lab, &[]);
}

#[test]
fn time_zone_tables_are_compared_zone_by_zone() {
    let setup = "CREATE TABLE event (utc DATETIME, local DATETIME AS (CONVERT_TZ(utc, '+00:00', 'Test/Other')))";
    let (lab, _admin) = start_lab(setup, "");
    let (primary, replica) = (lab.primary(), &lab.replicas()[0]);
    let convert = "SELECT HOUR(CONVERT_TZ('2024-01-01', '+00:00', 'Test/Other')) FROM quiet";
    let hour = "SELECT HOUR(FROM_UNIXTIME(86400)) FROM quiet";
    run_locally(primary, &build_zone_sql(1, 9));
    assert_reported(&lab, "its time zone tables are empty, and the primary's have test/equal and");
    let mut reader = Reader::new(&lab);
    reader.await_replica(QUIET, 0);
    reader.assert_on("primary", convert, 9);

    run_locally(replica, &build_zone_sql(11, 8));
    assert_reported(&lab, "its time zone tables differ from the primary's in test/other,");
    reader.client.run("SET time_zone = 'Test/Equal'");
    reader.await_replica(hour, 1);
    reader.assert_on("primary", convert, 9);
    reader.assert_on("primary", "SELECT COUNT(local) FROM event", 0);
    reader.client.run("SET time_zone = 'Test/Other'");
    reader.assert_on("primary", hour, 9);

    // The replica now caches the wrong offset, so correcting its tables is not enough.
    assert_eq!(replica.root().one::<i64>(&convert.replace("quiet", "shop.quiet")), 8);
    let correct =
        "UPDATE mysql.time_zone_transition_type SET `Offset` = 32400 WHERE `Offset` = 28800";
    run_locally(replica, correct);
    wait_for_subjects(&lab, &["time zone cache"]);
    reader.assert_on("primary", hour, 9);
    let Reader { client, watch } = reader;
    drop(watch);
    replica.restart();
    let mut reader = Reader::with(&lab, client);
    reader.await_replica(hour, 9);
    reader.await_replica(convert, 9);
}
