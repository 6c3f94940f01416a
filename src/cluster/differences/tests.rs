//! The comparisons, on values that would be slow or impossible to set up on servers.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::clock::{ClockSample, compare_clocks};
use super::difference::Scope;
use super::privileges::{Account, Entry, Kind, Privileges, compare_users};
use super::variables::compare_variables;
use super::*;
use crate::sql::{Analyzer, Catalog, Context, Dialect, Mode, Sensitivity};

fn compare_skew(skew_ms: u32, round_trip_ms: u64, previous: Option<Evidence>) -> Option<Evidence> {
    let round_trip = Duration::from_millis(round_trip_ms);
    let primary = ClockSample { sent_at: Instant::now(), round_trip, unix_seconds: 1000.0 };
    let sent_at = primary.sent_at + Duration::from_secs(1);
    let unix_seconds = 1001.0 + f64::from(skew_ms) / 1000.0;
    let replica = ClockSample { sent_at, round_trip, unix_seconds };
    let previous = previous.map(|evidence| {
        Difference::new("clock", String::new(), Scope::NoReads).with_evidence(evidence)
    });
    compare_clocks(&primary, &replica, Some(previous.as_slice())).map(|d| d.evidence)
}

#[test]
fn an_imprecise_clock_sample_keeps_the_previous_result() {
    use Evidence::{Confirmed, Inconclusive};
    assert_eq!(compare_skew(50, 1, None), Some(Confirmed));
    assert_eq!(compare_skew(5, 1, Some(Confirmed)), None);
    assert_eq!(compare_skew(15, 1, Some(Confirmed)), Some(Confirmed));
    assert_eq!(compare_skew(15, 1, Some(Inconclusive)), None);
    for previous in [None, Some(Confirmed), Some(Inconclusive)] {
        assert_eq!(compare_skew(50, 200, previous), previous);
    }
}

/// Takes assignments such as `a=1;b=2`.
fn list_differing_variables(primary: &str, replica: &str) -> Vec<String> {
    let parse_globals = |text: &str| -> BTreeMap<String, String> {
        let pairs = ["version=8.4.2"].into_iter().chain(text.split(';'));
        pairs.filter_map(|pair| pair.split_once('=')).map(|(k, v)| (k.into(), v.into())).collect()
    };
    let differences = compare_variables(&parse_globals(primary), &parse_globals(replica));
    differences.into_iter().map(|difference| difference.subject).collect()
}

#[test]
fn variables_differ_only_if_a_read_can_depend_on_them() {
    for (primary, replica, expected) in [
        ("lower_case_table_names=0", "lower_case_table_names=1", "lower_case_table_names"),
        ("ngram_token_size=2", "ngram_token_size=3", "ngram_token_size"),
        ("regexp_time_limit=32", "regexp_time_limit=1", "regexp_time_limit"),
        ("", "version=8.0.32", "version"),
        ("", "version=8.4.2-MariaDB", "version"),
        ("", "version=8.4.9;added_option=ON", ""),
        ("", "plugin_option=ON", "plugin_option"),
        ("vendor_option=1", "vendor_option=2", "vendor_option"),
        ("vendor_instance_id=1", "vendor_instance_id=2", ""),
        ("sql_mode=ANSI;system_time_zone=CET", "sql_mode=;system_time_zone=CEST", ""),
        ("init_connect=", "init_connect=SET NAMES latin1", ""),
        ("init_connect=INSERT INTO a.b VALUE (CONNECTION_ID())", "init_connect=", ""),
        ("init_connect=SET ROLE ALL", "init_connect=", "init_connect"),
        ("init_connect=", "init_connect=CALL a.b()", "init_connect"),
    ] {
        assert_eq!(list_differing_variables(primary, replica).concat(), expected, "{replica}");
    }
}

/// The kind, the grantee and the schema of each entry.
type Entries<'a> = &'a [(Kind, &'a str, &'a str)];

/// The schema prefixes in which `app` is kept off the replica.
fn list_excluded_prefixes(primary: Entries<'_>, replica: Entries<'_>) -> Vec<String> {
    let [primary, replica] = [primary, replica].map(|entries| {
        let mut privileges = Privileges { client_host: "10.1.2.3".into(), ..Default::default() };
        for &(kind, grantee, schema) in entries {
            let names = [schema.into(), String::new()];
            privileges.insert(Entry { kind, grantee: Account::parse(grantee, "%"), names });
        }
        privileges
    });
    match compare_users(&primary, &replica, ["app"].into_iter()).pop().map(|d| d.scope) {
        Some(Scope::User { schema_prefixes, .. }) => schema_prefixes.into_iter().collect(),
        _ => Vec::new(),
    }
}

#[test]
fn grants_exclude_a_replica_only_where_it_can_allow_more() {
    let (app, all) = ((Kind::Account, "app", ""), (Kind::Global, "app", ""));
    let shop = (Kind::Schema, "app", "Shop%");
    let subnet = [(Kind::Account, "app@10.1.%", ""), (Kind::Schema, "app@10.1.%", "Shop%")];
    let cases: &[(Entries<'_>, Entries<'_>, &[&str])] = &[
        (&[app], &[app, shop], &["shop"]),
        (&[app], &[app, (Kind::Schema, "@%", "test")], &["test"]),
        (&[app, shop], &[app], &[]),
        (&[app, all], &[app, shop], &[]),
        (&[app, shop], &subnet, &[]),
        (&[app], &[app, (Kind::Global, "backup", "")], &[]),
        (
            &[app],
            &[app, (Kind::Account, "app@localhost", ""), (Kind::Global, "app@localhost", "")],
            &[],
        ),
        // A more specific account or row, or a partial revoke, takes a privilege away.
        (&[app, all, subnet[0]], &[app, all], &[""]),
        (&[app, shop, (Kind::SchemaWithoutSelect, "app", "Shop2")], &[app, shop], &["shop2"]),
        (&[app, shop, (Kind::SchemaWithoutSelect, "app", "logs")], &[app, shop], &[]),
        (&[app, all, (Kind::PartialRevoke, "app", "")], &[app, all], &[""]),
    ];
    for (primary, replica, expected) in cases {
        assert_eq!(list_excluded_prefixes(primary, replica), *expected, "{primary:?} {replica:?}");
    }
}

#[test]
fn expressions_are_classified_by_what_they_depend_on() {
    let context = Context {
        mode: Mode::new(Dialect::from_version("10.11.19-MariaDB"), "utf8mb4", ""),
        schema: None,
        catalog: &Catalog::default(),
        generation: 0,
    };
    for (expected, expressions) in [
        (Sensitivity::NONE, "COUNT(*);a IN (1, 2);t.utc_date;`now`;UNIX_TIMESTAMP(a);'NOW()'"),
        (
            Sensitivity::CLOCK,
            "now ();CURDATE();CURRENT_TIME(3);LOCALTIMESTAMP;SYSDATE();DEFAULT(a)",
        ),
        (Sensitivity::CONVERT_TZ, "CONVERT_TZ(a, b, c);`convert_tz`(a, b, c)"),
        (Sensitivity::FULL_TEXT, "MATCH (a) AGAINST ('b')"),
        (Sensitivity::REGEXP, "a REGEXP b;a RLIKE (b)"),
        (Sensitivity::PACKET_LIMIT, "CONCAT(a);REPEAT(a, 2);a || b;BINARY a;HEX(a);JSON_ARRAY(a)"),
    ] {
        for expression in expressions.split(';') {
            let sql = format!("SELECT {expression} FROM s.t");
            let plan = Analyzer::new().plan(sql.as_bytes(), &context).0;
            assert_eq!(plan.sensitivity, expected, "{expression}");
        }
    }
}

#[test]
fn stand_in_is_refused_only_for_a_difference_that_can_affect_a_login() {
    let build_user_scope =
        |user: &str| Scope::User { user: user.into(), schema_prefixes: ["shop".into()].into() };
    for (scope, time_zone, expected) in [
        (Scope::Sensitive(Sensitivity::CLOCK), "SYSTEM", true),
        (Scope::Sensitive(Sensitivity::ANY_READ), "SYSTEM", false),
        (Scope::SystemTimeZone, "+00:00", true),
        (Scope::SystemTimeZone, "SYSTEM", false),
        (build_user_scope("user0"), "SYSTEM", true),
        (build_user_scope("user70"), "SYSTEM", false),
    ] {
        let comparison = Comparison {
            user_names: (0..=70).map(|user_id| Some(format!("user{user_id}"))).collect(),
            differences: vec![Difference::new("subject", String::new(), scope.clone())],
        };
        let login = ReadProfile {
            sql: b"",
            sensitivity: Sensitivity::NONE,
            tables: &[],
            catalog: &Catalog::default(),
            time_zones: [time_zone; 2],
            is_encrypted: false,
        };
        assert_eq!(comparison.allows_stand_in(70, &login), expected, "{scope:?} {time_zone}");
        assert!(!comparison.allows_stand_in(71, &login));
    }
}
