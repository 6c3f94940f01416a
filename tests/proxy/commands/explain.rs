use std::collections::BTreeSet;

use sluice_lab::mysql::prelude::Queryable;
use sluice_lab::{Lab, Lease, Options, Sql, wait_for};

use super::{Desk, OFFLINE, Ran};
use crate::filter::ask::lookup;
use crate::filter::rig::{ANSWERING, Rig, table};
use crate::support::{
    PATIENT, QUIET, Reader, SLUICE, await_logged, lab, logged, private_lab, tables,
};

const SCHEMA: &str = "CREATE VIEW paid AS SELECT n FROM payment;\
    CREATE TABLE part (id INT, FOREIGN KEY (id) REFERENCES item (id) ON DELETE CASCADE);\
    CREATE TRIGGER noted AFTER UPDATE ON report FOR EACH ROW UPDATE audit SET n = n + 1;\
    CREATE TABLE fleeting (n INT) ENGINE = MEMORY;\
    CREATE FUNCTION one() RETURNS INT DETERMINISTIC RETURN 1;";
const RULES: &str = "[[rule]]\ntable = 'payment'\nread = 'primary'\n\
    [[rule]]\ntable = 'report'\nread = 'replica2'\nconsistency = 'eventual'\n\
    [[rule]]\ntable = 'audit'\nread = 'replica1'\n";

fn explain(lab: &Lab, sql: &str) -> Ran {
    let path = lab.proxy.config_path();
    Desk::new().run(&["explain", "--config", path.to_str().unwrap(), "-D", "shop", sql]).passes()
}

impl Ran {
    /// The first line under a label.
    #[track_caller]
    fn field(&self, label: &str) -> &str {
        let found = self.text.lines().find_map(|line| line.strip_prefix(label));
        found.unwrap_or_else(|| panic!("no {label} in:\n{}", self.text)).trim()
    }
}

/// Sends it through the proxy, and returns the server and the reason that the proxy logs.
fn route(lab: &Lab, client: &mut impl Queryable, sql: &str) -> (String, String) {
    let decisions = || logged(&lab.proxy, &["sluice::route"]);
    let before = decisions().len();
    // Some are meant to fail.
    let _ = client.query_drop(sql);
    wait_for("the decision to be logged", || decisions().len() > before);
    let line = decisions().pop().unwrap();
    let value = |key: &str| {
        let found = line.split(' ').find_map(|word| word.strip_prefix(key));
        found.unwrap_or_default().trim_matches('"').to_owned()
    };
    (value("server="), value("reason="))
}

#[test]
fn it_agrees_with_the_proxy_on_server_reason_and_session() {
    let lab = lab(&(tables("payment report audit") + SCHEMA), &format!("{PATIENT}{RULES}"));
    let mut reader = Reader::new(&lab);
    for sql in [
        "SELECT n FROM item",
        "SELECT NOW()",
        "WITH c AS (SELECT n FROM item) SELECT * FROM c JOIN report",
        "SELECT n FROM audit",
        "SELECT 1 FROM audit, report",
        "SELECT n FROM payment",
        "SELECT n FROM paid",
        "/* sluice: using=replica2 */ SELECT n FROM paid",
        "/* sluice: using=primary */ SELECT n FROM item",
        "/* sluice: using=nobody */ SELECT n FROM item",
        "SELECT n FROM item FOR UPDATE",
        "SELECT n FROM nowhere",
        "SELECT n FROM fleeting",
        "SELECT one()",
        "SELECT COUNT(*) FROM information_schema.tables",
        "SHOW TABLES",
        "SELECT 1; SELECT 2",
        "SELECT n INTO @n FROM item",
        "SELECT GET_LOCK('explained', 0)",
        "SET time_zone = '+01:00'",
        "SET timestamp = 1",
        "BEGIN",
        "PREPARE s FROM 'SELECT 1'",
        "UPDATE item SET n = 0",
        "LOCK TABLES item READ",
        "CREATE TEMPORARY TABLE scratch (n INT)",
    ] {
        reader.await_fresh_replicas();
        let (said, mut client) = (explain(&lab, sql), lab.connect());
        let (server, reason) = route(&lab, &mut client, sql);
        assert_eq!(said.field("Reason"), reason, "{sql}");
        let mut servers = BTreeSet::from([server]);
        if reason == "fresh" {
            servers.extend((0..4).map(|_| route(&lab, &mut client, sql).0));
        }
        let servers = Vec::from_iter(servers).join(" or ");
        assert_eq!(said.field("Goes to").trim_start_matches("the "), servers, "{sql}");
        let (_, next) = route(&lab, &mut client, QUIET);
        let is_kept = ["session_held", "transaction"].contains(&&*next);
        assert_eq!(said.field("Session").starts_with("Stays"), is_kept, "{sql}: {next}");
    }
}

#[test]
fn it_agrees_with_the_proxy_on_what_a_write_holds_back() {
    let lab = lab(&(tables("payment report audit") + SCHEMA), PATIENT);
    let (mut reader, mut client) = (Reader::new(&lab), lab.connect());
    for (sql, how) in [
        ("UPDATE report SET n = 1", "shop.audit, through a trigger"),
        ("UPDATE paid SET n = 1", "shop.paid, a view"),
        ("DELETE FROM item", "shop.part, through a foreign key"),
    ] {
        let said = explain(&lab, sql).says(how);
        reader.await_fresh_replicas();
        let _frozen = lab.freeze();
        client.run(sql);
        for table in ["item", "part", "report", "audit", "payment", "quiet"] {
            let (server, _) = route(&lab, &mut client, &format!("SELECT 1 FROM {table}"));
            let is_named = said.text.contains(&format!("Reads of shop.{table}"));
            assert_eq!(is_named, server == "primary", "{table} after {sql}");
        }
    }
}

#[test]
fn it_agrees_with_the_proxy_on_what_a_filter_answers() {
    let setup = "CREATE TABLE customer (id INT PRIMARY KEY, email VARCHAR(40), n INT, day DATE, KEY (email));\
                 CREATE VIEW everyone AS SELECT * FROM customer";
    let filters = ["id", "email", "day"]
        .map(|own| format!("[[filter]]\ntable = 'shop.customer'\ncolumn = '{own}'\n"));
    let config = format!("{PATIENT}{}", filters.concat());
    let lab = match &*Options::default().binlog_format {
        "ROW" => Lab::shared(SLUICE, setup, &config),
        _ => Lab::private(
            SLUICE,
            &Options { binlog_format: "ROW".into(), ..Options::default() },
            setup,
            &config,
        ),
    };
    for name in ["customer.id", "customer.email"] {
        await_logged(&lab.proxy, &["the filter is answering", name]);
    }
    let mut client = lab.connect();
    let binary = if lab.mysqld().is_mariadb { "Yes" } else { "gets a warning" };
    let many = Vec::from_iter((100..8000).map(|key| key.to_string())).join(",");
    for (rest, why) in [
        ("* FROM customer WHERE id = 99", "Yes: if shop.customer.id"),
        (
            "COUNT(*) FROM customer WHERE email IN ('a', 'Straße', '猫')",
            "Yes: if shop.customer.email",
        ),
        ("n FROM customer c WHERE c.id = '99' AND n > 1 ORDER BY n LIMIT 21", "Yes"),
        ("n FROM customer WHERE id = 99 AND n > 1.5", "learnt by itself"),
        ("n FROM customer WHERE email = BINARY 'a'", binary),
        ("n FROM customer WHERE id = 99.0", "not a plain integer"),
        ("n FROM customer WHERE id = 99999999999", "within the range of id"),
        ("n FROM customer WHERE id IN (98, '99')", "mix numbers and strings"),
        ("n FROM customer WHERE email = 99", "not a string that email can hold"),
        ("n FROM customer WHERE n = 99", "does not require id = key"),
        ("n FROM customer WHERE day = '2020-01-01'", "cannot be built: its type is date"),
        ("n FROM customer WHERE id = 99 OR n = 1", "outside any OR"),
        ("MAX(n) FROM customer WHERE id = 99", "MAX(..)"),
        ("n FROM customer WHERE id = 99 LIMIT 1, 1", "offset"),
        ("n FROM everyone WHERE id = 99", "a view"),
        ("n FROM customer WHERE id = 99 FOR UPDATE", "may leave the primary"),
        (&format!("n FROM customer WHERE id IN ({many})"), "too many keys"),
    ] {
        let sql = format!("SELECT {rest}");
        let mut is_answered = || route(&lab, &mut client, &sql).1 == "filter";
        if explain(&lab, &sql).says(why).field("Filter").starts_with("Yes") {
            wait_for(&sql, is_answered);
        } else {
            assert!((0..5).all(|_| !is_answered()), "{sql}");
        }
    }
    explain(&lab, "SELECT n FROM customer WHERE email = ? AND n = ?").says("Yes");
    let ran =
        explain(&lab, "UPDATE customer SET email = 'a'").says("shop.customer.id goes on answering");
    ran.says("shop.customer.email waits for the binary log");
}

#[test]
fn predicted_route_excludes_replica_that_differs() {
    let lab = private_lab(Options::default());
    let sql = "SELECT REPEAT('x', n) FROM item";
    let mut client = lab.connect();
    lab.replicas()[0].root().run("SET GLOBAL max_allowed_packet = 1048576");
    wait_for("the difference", || route(&lab, &mut client, sql).1 == "replica_differs");
    let explanation = explain(&lab, sql).says("Not replica1").says("max_allowed_packet");
    assert_eq!(explanation.field("Reason"), "replica_differs");
    wait_for("an unaffected read", || route(&lab, &mut client, QUIET).1 == "fresh");
    assert_eq!(explain(&lab, QUIET).field("Goes to"), "replica1");
}

#[test]
fn predicted_effect_of_ddl_on_filter_matches_proxy() {
    let cluster = Lease::shared(&(table("t", "INT", &["1"]) + &table("other", "INT", &[])));
    let mut rig = Rig::start(&cluster, "t");
    let config_path = rig.proxy.config_path();
    let arguments = ["explain", "--config", config_path.to_str().unwrap(), "-D", "shop"];
    for (sql, expects_rebuild) in [
        ("CREATE INDEX by_v ON t (v)", false),
        ("OPTIMIZE TABLE t", false),
        ("ALTER TABLE other ADD extra INT", false),
        ("CREATE TABLE copied AS SELECT k FROM t", false),
        ("CREATE TEMPORARY TABLE scratch LIKE t", false),
        ("TRUNCATE t", true),
        ("ALTER TABLE t ENGINE = InnoDB", true),
        ("CREATE TABLE similar LIKE t", true),
        ("DO 1; ALTER TABLE t ADD extra INT", true),
    ] {
        let explanation = Desk::new().run(&[&arguments[..], &[sql]].concat()).passes().text;
        assert_eq!(
            explanation.contains("t.k is built again"),
            expects_rebuild,
            "{sql}: {explanation}"
        );
        let build_count = rig.logged("t", ANSWERING);
        rig.root.run(sql);
        // A strict lookup is stopped only after the follower has read the statement.
        rig.await_stopped(&lookup("t", "99").strict());
        let expected_count = build_count + usize::from(expects_rebuild);
        wait_for(sql, || rig.logged("t", ANSWERING) == expected_count);
    }
}

#[test]
fn the_statement_is_never_sent() {
    let cluster =
        Lease::shared(&(tables("item") + "CREATE USER blind IDENTIFIED BY 'monitor-secret'"));
    let extra = "[[user]]\nname = 'bi'\npassword = ''\n[[rule]]\ntable = '*'\nuser = 'bi'\nread = 'primary'\n\
                 [[filter]]\ntable = 'shop.item'\ncolumn = 'id'\n";
    let (desk, watch) = (Desk::with(&(cluster.config() + extra)), cluster.watch());
    let read = "SELECT n FROM shop.item WHERE id = 424242";
    for arguments in [&["explain"][..], &["explain", "-"]] {
        Ran::of(&mut desk.command(arguments), &format!("\u{feff}{read};\r\n"))
            .passes()
            .says("replica1 or replica2");
    }
    desk.run(&["explain", "--user", "bi", read]).passes().says("primary (rule 1, line");
    desk.run(&["explain", "DELETE FROM shop.item WHERE id < 424242"]).passes();
    desk.run(&["explain", "SELECT n FROM item"]).passes().says("Give --database");
    assert_eq!(watch.counts("424242"), [0, 0, 0]);
    let blind = Desk::with(&cluster.config().replace("\"sluice\"", "\"blind\""));
    blind.run(&["explain", read]).passes().says("the primary").says("ON *.* TO 'blind'@'%';");
}

#[test]
fn a_mistake_is_named_before_any_server_is_asked() {
    let desk = Desk::with(OFFLINE);
    desk.run(&["explain", "--user", "bob", "SELECT 1"]).fails().says("the file has app");
    desk.run(&["explain", " "]).fails().says("give a statement");
}
