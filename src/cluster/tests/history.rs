use super::*;

fn find_missing(replica: Option<History>, primary: Option<History>) -> String {
    replica.unwrap().find_missing_from(&primary.unwrap()).to_string()
}

#[test]
fn mysql_difference_covers_holes_tags_and_foreign_uuids() {
    for (replica, primary, expected) in [
        ("p:1-9", "p:1-12", ""),
        ("p:1-9,\nr:1-2", "p:1-12", "r:1-2"),
        ("p:1-9,r:1-2", "p:1-12,r:1-2", ""),
        ("p:1-9,foreign:7", "p:1-9", "foreign:7"),
        ("p:1-9:night:1", "p:1-9", "p:night:1"),
        ("p:1-9:night:1", "p:1-9:day:1", "p:night:1"),
        ("p:1-9", "p:2-3:5:7-8", "p:1,p:4,p:6 and more"),
        ("p:1-18446744073709551615", "p:2-18446744073709551615", "p:1"),
        ("", "", ""),
    ] {
        let missing = find_missing(parse_mysql_history(replica), parse_mysql_history(primary));
        assert_eq!(missing, expected, "{replica} and {primary}");
    }
}

#[test]
fn mysql_transaction_that_is_still_committing_is_not_missing() {
    let primary = History::from_globals(false, |name| match name {
        "gtid_mode" => "ON",
        "gtid_owned" => "p:10#51:11#7,\np:night:1#8",
        _ => "p:1-9",
    });
    assert_eq!(find_missing(parse_mysql_history("p:1-12:night:1"), primary), "p:12");
}

#[test]
fn history_is_unknown_without_gtids_or_if_malformed() {
    assert_eq!(History::from_globals(false, |_| "OFF"), None);
    assert_eq!(parse_mysql_history("p:9-4"), None);
    assert_eq!(parse_mariadb_history("0-1", "", true), None);
}

#[test]
fn mariadb_difference_is_by_domain_and_server_id() {
    for (replica, primary, expected) in [
        (("0-1-90", "0-1-90"), ("0-1-99", "", true), ""),
        // Replicated writes have followed the errant one.
        (("0-2-51,0-1-90", "0-1-90"), ("0-1-99", "", true), "0-2-51"),
        (("0-1-90,7-2-1", "0-1-90"), ("0-1-99", "", true), "7-2-1"),
        // Without log_slave_updates.
        (("0-2-51", "0-1-90"), ("0-1-99", "", false), "0-2-51"),
        // Server 3 was promoted with less than the replica has.
        (("", "0-1-90"), ("0-3-95", "0-1-88", false), "0-1-90"),
        (("0-1-90", "0-1-90"), ("0-1-88,0-3-95", "0-1-88", true), "0-1-90"),
        // Former primaries, which the current one has not logged or has not replicated from.
        (("0-1-50", "0-3-99"), ("0-3-99", "0-1-50", false), ""),
        (("0-1-50", "0-3-99"), ("0-3-99", "0-2-80", false), ""),
        (("0-1-50,0-2-80,0-3-99", "0-3-99"), ("0-2-80,0-3-99", "0-2-80", true), ""),
        // A domain that was deleted from the binary logs.
        (("0-1-90", "0-1-90,5-1-3"), ("0-1-99", "", true), ""),
    ] {
        let missing = find_missing(
            parse_mariadb_history(replica.0, replica.1, primary.2),
            parse_mariadb_history(primary.0, primary.1, primary.2),
        );
        assert_eq!(missing, expected, "{replica:?} and {primary:?}");
    }
}

#[test]
fn mariadb_primary_keeps_a_transaction_after_a_lower_sequence_number() {
    let earlier = parse_mariadb_history("0-1-1000", "", true);
    let mut primary = parse_mariadb_history("0-1-7", "", true);
    primary.as_mut().unwrap().retain_all(earlier.as_ref().unwrap());
    assert_eq!(find_missing(earlier, primary), "");
}
