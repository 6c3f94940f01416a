//! Rules, groups, weights and hints decide which servers may answer a read.

use sluice_lab::{APP, Frozen, Lease, Proxy, Sql, wait_for};

use crate::support::*;

const BOTH: [&str; 2] = ["replica1", "replica2"];

/// Sluice with one more line in the section of `replica2`.
fn start_with(cluster: &Lease, line: &str, rules: &str) -> Proxy {
    let name = "name = \"replica2\"\n";
    start(&(cluster.config().replace(name, &format!("{name}{line}\n")) + PATIENT + rules))
}

#[test]
fn without_rules_the_replicas_share_the_reads() {
    let lab = lab("", PATIENT);
    let mut reader = Reader::new(&lab);
    reader.await_fresh_replicas();
    assert_eq!(reader.servers_of(ITEM, 0), BOTH);
}

#[test]
fn the_first_rule_that_states_a_setting_decides_it() {
    let rules = r#"
        [routing]
        read = "primary"
        max_lag = "1h"
        [[rule]]
        table = "item"
        consistency = "eventual"
        [[rule]]
        table = "item"
        read = "replica2"
        consistency = "strict"
        [[rule]]
        table = ["item", "other"]
        read = "replica1"
    "#;
    let lab = lab(&tables("other"), rules);
    let mut reader = Reader::new(&lab);
    reader.await_fresh_replicas();
    reader.assert_on("replica1", "SELECT n FROM other", 0);
    reader.assert_on("primary", QUIET, 0);
    let _frozen = lab.freeze();
    reader.client.run("UPDATE item SET n = 1");
    reader.assert_on("replica2", ITEM, 0);
}

#[test]
fn globs_match_by_schema_and_ignore_case() {
    let rules = r#"
        [[rule]]
        table = "SHOP.pay*"
        read = "primary"
        [[rule]]
        table = "log_202[0-4]"
        read = "replica2"
    "#;
    let setup = tables("Payment log_2024 log_2025")
        + "CREATE DATABASE annex;"
        + &tables("annex.payment annex.log_2020");
    let lab = lab(&setup, &format!("{PATIENT}{rules}"));
    let mut reader = Reader::new(&lab);
    reader.await_fresh_replicas();
    reader.assert_on("primary", "SELECT n FROM Payment", 0);
    reader.assert_on("replica2", "SELECT n FROM log_2024", 0);
    reader.assert_on("replica2", "SELECT n FROM annex.log_2020", 0);
    assert_eq!(reader.servers_of("SELECT n FROM log_2025", 0), BOTH);
    assert_eq!(reader.servers_of("SELECT n FROM annex.payment", 0), BOTH);
    reader.client.run("USE annex");
    assert_eq!(reader.servers_of("SELECT n FROM payment", 0), BOTH);
    reader.assert_on("primary", "SELECT n FROM shop.Payment", 0);
}

#[test]
fn a_rule_for_one_user_leaves_the_others_alone() {
    let rule = "[[rule]]\ntable = '*'\nuser = 'admin'\nread = 'primary'\n";
    let lab = lab(ADD_ADMIN, &format!("threads = 1\n{PATIENT}{rule}{ALLOW_ADMIN}"));
    let mut reader = Reader::new(&lab);
    reader.await_fresh_replicas();
    assert_eq!(reader.servers_of(ITEM, 0), BOTH);
    reader.client = log_in(&lab.proxy, ADMIN);
    reader.assert_on("primary", ITEM, 0);
    reader.client = lab.connect();
    assert_eq!(reader.servers_of(ITEM, 0), BOTH);
}

#[test]
fn a_read_uses_only_servers_that_all_its_tables_and_views_allow() {
    let rules = r#"
        [[rule]]
        table = ["one", "view_on_one"]
        read = "replica1"
        [[rule]]
        table = "two"
        read = "replica2"
    "#;
    let views = "CREATE VIEW over_two AS SELECT * FROM two;
                 CREATE VIEW view_on_one AS SELECT * FROM item";
    let lab = lab(&(tables("one two") + views), &format!("{PATIENT}{rules}"));
    let mut reader = Reader::new(&lab);
    reader.await_fresh_replicas();
    for (from, server) in [
        ("item, one", "replica1"),
        ("item WHERE id IN (SELECT id FROM two)", "replica2"),
        ("one, two", "primary"),
        ("over_two", "replica2"),
        ("view_on_one", "replica1"),
        ("view_on_one, over_two", "primary"),
    ] {
        reader.assert_on(server, &format!("SELECT COUNT(*) FROM {from}"), 1);
    }
}

#[test]
fn the_primary_stands_in_for_a_named_replica_that_is_behind() {
    let lab = lab("", &format!("{PATIENT}[[rule]]\ntable = 'item'\nread = 'replica1'\n"));
    let mut reader = Reader::new(&lab);
    reader.await_on("replica1", ITEM, 0);
    let _frozen = Frozen::new(&lab.replicas()[..1]);
    reader.client.run("UPDATE item SET n = 1");
    reader.await_on("replica2", &hinted("using=replicas", ITEM), 1);
    reader.assert_on("replica2", &hinted("using=replicas", ITEM), 1);
    reader.assert_on("primary", ITEM, 1);
    reader.assert_on("primary", &hinted("using=replica1", ITEM), 1);
}

#[test]
fn a_grouped_replica_serves_only_reads_that_name_it() {
    let cluster = Lease::shared(&tables("item quiet report"));
    let rule = "[[rule]]\ntable = 'report'\nread = 'reporting'\n";
    let proxy = start_with(&cluster, "group = 'reporting'", rule);
    let mut reader = Reader::with(&cluster, log_in(&proxy, APP));
    reader.await_fresh_replicas();
    reader.assert_on("replica1", ITEM, 0);
    reader.assert_on("replica1", &hinted("using=replicas", ITEM), 0);
    reader.assert_on("replica2", "SELECT n FROM report", 0);
    reader.assert_on("replica2", &hinted("using=reporting", ITEM), 0);
    reader.assert_on("primary", "SELECT item.n FROM report, item", 0);
}

#[test]
fn reads_are_shared_by_weight() {
    let cluster = Lease::shared(&tables("item quiet"));
    let proxy = start_with(&cluster, "weight = 3", "");
    let mut reader = Reader::with(&cluster, log_in(&proxy, APP));
    reader.await_fresh_replicas();
    for _ in 0..40 {
        assert_eq!(reader.client.one::<i64>(ITEM), 0);
    }
    assert_eq!(reader.watch.counts(ITEM), [0, 10, 30]);
}

#[test]
fn a_leading_hint_overrides_the_rules_for_one_read() {
    let lab = lab("", &format!("{PATIENT}[[rule]]\ntable = 'item'\nread = 'primary'\n"));
    let mut reader = Reader::new(&lab);
    reader.await_fresh_replicas();
    reader.assert_on("replica2", &hinted("using=replica2", ITEM), 0);
    reader.assert_on("replica1", &format!("/* app */ {}", hinted("using=replica1", ITEM)), 0);
    assert_eq!(reader.servers_of(&hinted("using=replicas", ITEM), 0), BOTH);
    reader.assert_on("primary", &hinted("using=primary", QUIET), 0);
    reader.assert_on("primary", ITEM, 0);
    reader.assert_on("primary", "SELECT /* sluice: using=replica1 */ n FROM item", 0);
}

#[test]
fn a_bad_hint_means_the_primary_and_a_warning() {
    let lab = lab("", PATIENT);
    let mut reader = Reader::new(&lab);
    reader.await_fresh_replicas();
    for hint in ["using=nowhere", "consistency=sometimes", "usign=replica1", "using="] {
        reader.assert_on("primary", &hinted(hint, ITEM), 0);
    }
    let warnings = logged(&lab.proxy, &["WARN", "hint is not understood"]);
    assert!(warnings[0].contains("nowhere"), "{warnings:?}");
    assert!(warnings.len() < 4, "every read was warned of: {warnings:?}");
}

#[test]
fn no_rule_or_hint_sends_a_write_or_a_transaction_to_a_replica() {
    // This account could write to a read-only server.
    let rule = "[[rule]]\ntable = '*'\nread = 'replica1'\n";
    let lab = lab(ADD_ADMIN, &format!("{PATIENT}{rule}{ALLOW_ADMIN}"));
    let mut reader = Reader::with(&lab, log_in(&lab.proxy, ADMIN));
    reader.await_fresh_replicas();
    let insist = |sql| hinted("using=replica1 consistency=eventual", sql);
    reader.client.run(&insist("UPDATE item SET n = 1"));
    assert_eq!(reader.watch.ran_on("UPDATE item"), ["primary"]);
    reader.assert_on("primary", &insist("SELECT n FROM item FOR UPDATE"), 1);
    reader.client.run(&insist("BEGIN"));
    reader.assert_on("primary", &insist(ITEM), 1);
}

#[test]
fn without_replicas_the_primary_serves_everything() {
    let cluster = Lease::shared(&tables("item"));
    let config = cluster.config();
    let (replicas, rest) = (config.find("[[replica]]").unwrap(), config.find("[monitor]").unwrap());
    let proxy = start(&[&config[..replicas], &config[rest..]].concat());
    let mut reader = Reader::with(&cluster, log_in(&proxy, APP));
    reader.client.run("UPDATE item SET n = 1");
    reader.assert_on("primary", ITEM, 1);
    reader.assert_on("primary", &hinted("using=replicas consistency=strict", ITEM), 1);
    await_logged(&proxy, &["reason=\"no_replica\""]);
}

#[test]
fn a_pattern_that_matches_no_table_is_logged_once() {
    let rules = "[[rule]]\ntable = ['shop. {absent, item}', 'shop', 'extra']\nread = 'primary'\n";
    let lab = lab(&tables("extra"), &format!("{PATIENT}{rules}"));
    let get_warnings = |pattern: &str| {
        logged(&lab.proxy, &["WARN", &format!("no table or view matches {pattern:?}")])
    };
    let wait_for_count =
        |pattern, count| wait_for(pattern, || get_warnings(pattern).len() == count);
    let mut reader = Reader::new(&lab);
    reader.await_fresh_replicas();
    reader.assert_on("primary", ITEM, 0);
    wait_for_count("shop", 1);
    assert!(get_warnings("shop")[0].contains(r#"write "shop.*""#));

    lab.direct().run("DROP TABLE extra");
    wait_for_count("extra", 1);
    lab.direct().run("RENAME TABLE item TO extra");
    wait_for_count("shop. {absent, item}", 1);
    lab.direct().run("DROP TABLE extra");
    wait_for_count("extra", 2);
    assert_eq!(["shop", "shop. {absent, item}"].map(|text| get_warnings(text).len()), [1, 1]);

    assert!(lab.proxy.reload(&(lab.config() + &rules.replace("extra", "mistyped"))));
    wait_for_count("mistyped", 1);
    wait_for_count("shop", 2);
}
