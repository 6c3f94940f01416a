use crate::cluster::grants;

const ALL: [&str; 4] = ["SELECT", "SHOW VIEW", "TRIGGER", "PROCESS"];

fn missing(lines: &str) -> Vec<&'static str> {
    grants::missing_among(&grants::NEEDED, lines.lines().map(str::trim))
}

#[test]
fn the_documented_grants_are_enough() {
    for lines in [
        "GRANT SELECT, PROCESS, REPLICATION CLIENT, SHOW VIEW, TRIGGER ON *.* TO `m`@`%`",
        "GRANT ALL PRIVILEGES ON *.* TO `m`@`%` IDENTIFIED BY PASSWORD '*00' WITH GRANT OPTION",
        "GRANT `watcher` TO `m`@`%`
         GRANT SELECT, PROCESS ON *.* TO `m`@`%`
         GRANT SHOW VIEW, TRIGGER ON *.* TO `watcher`",
    ] {
        assert_eq!(missing(lines), [""; 0], "{lines}");
    }
}

#[test]
fn only_global_grants_count() {
    assert_eq!(missing(""), ALL);
    let lines = "GRANT USAGE ON *.* TO `m`@`%`
                 GRANT ALL PRIVILEGES ON `shop`.* TO `m`@`%`";
    assert_eq!(missing(lines), ALL);
}

#[test]
fn a_similar_name_is_not_the_privilege() {
    let lines = "GRANT SELECT, CREATE VIEW, SHOW DATABASES, PROCESS ON *.* TO `TRIGGER`@`%`";
    assert_eq!(missing(lines), ["SHOW VIEW", "TRIGGER"]);
}

#[test]
fn a_partial_revoke_takes_a_grant_away() {
    let lines = "GRANT SELECT, PROCESS, SHOW VIEW, TRIGGER ON *.* TO `m`@`%`
                 REVOKE INSERT, TRIGGER ON `shop`.* FROM `m`@`%`";
    assert_eq!(missing(lines), ["TRIGGER"]);
}
