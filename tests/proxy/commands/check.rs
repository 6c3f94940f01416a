use std::fs;
use std::net::TcpListener;

use sluice_lab::{Cluster, Frozen, Lease, Options, Port, Sql};

use super::{Desk, OFFLINE, Ran};
use crate::support::{PATIENT, tables};

const FILTER: &str = "[[filter]]\ntable = 'shop.item'\ncolumn = 'id'\n";

fn check(config: &str) -> Ran {
    Desk::with(config).run(&["check"])
}

/// Filters cannot be built on the other formats, which the lab may have been told to use.
fn logs_rows(cluster: &Cluster) -> bool {
    cluster.primary().root().one::<String>("SELECT @@binlog_format") == "ROW"
}

#[test]
fn a_healthy_cluster_passes_and_is_only_read() {
    let cluster = Lease::shared(&tables("item payment"));
    let rule = "[[rule]]\ntable = 'shop.pay*'\nread = 'primary'\n";
    let filter = if logs_rows(&cluster) { FILTER } else { "" };
    let (watch, before) = (cluster.watch(), cluster.primary().position());
    let ran = check(&format!("{PATIENT}{rule}{filter}{}", cluster.config())).passes();
    let ran = ran.says("rule 1 (line 3) matches 1 table").says("0 errors").omits("secret");
    assert_eq!(ran.text.matches("app can log in").count(), 3, "{}", ran.text);
    assert_eq!(ran.text.matches("caught up").count(), 2, "{}", ran.text);
    assert_eq!(ran.text.contains("shop.item.id can be built:"), logs_rows(&cluster));
    let by_file = !cluster.mysqld().is_mariadb && !Options::default().gtid;
    assert_eq!(ran.text.contains("only every 300 ms"), by_file, "{}", ran.text);
    assert!(by_file || !logs_rows(&cluster) || ran.text.contains("0 warnings"), "{}", ran.text);
    for sql in watch.statements().concat() {
        let reads = ["SELECT ", "SHOW ", "EXPLAIN ", "SET NAMES ", "SET GLOBAL general_log"];
        assert!(
            reads.iter().any(|start| sql.to_uppercase().starts_with(&start.to_uppercase())),
            "{sql}"
        );
    }
    assert_eq!(cluster.primary().position(), before);
}

#[test]
fn the_grant_that_it_prints_is_all_that_is_missing() {
    let setup = "CREATE USER `o'neil`@'127.0.0.%' IDENTIFIED BY 'monitor-secret'";
    let cluster = Lease::shared(&(tables("item") + setup));
    let filter = if logs_rows(&cluster) { FILTER } else { "" };
    let config =
        format!("{PATIENT}{filter}{}", cluster.config().replace("\"sluice\"", "\"o'neil\""));
    let ran = check(&config).fails().says("TO `o'neil`@'127.0.0.%';");
    cluster.primary().root().run(ran.sql()[0]);
    cluster.sync();
    check(&config).passes().omits("GRANT");
}

#[test]
fn each_login_is_tried_on_each_server() {
    let cluster = Lease::shared("CREATE USER late IDENTIFIED BY 'late-secret'");
    cluster.replicas()[1].root().run("SET sql_log_bin = 0; DROP USER late");
    cluster.replicas()[0].root().run("SET sql_log_bin = 0; GRANT SELECT ON shop.* TO late");
    let late = "[[user]]\nname = 'late'\npassword = 'late-secret'\n";
    let ran = check(&format!("{}{late}", cluster.config())).fails().omits("secret");
    let (_, rest) = ran.text.split_once("replica1 (").unwrap();
    let (first, second) = rest.split_once("replica2 (").unwrap();
    assert!(first.contains("late has other grants") && !first.contains("ERROR"), "{first}");
    assert!(second.contains("late cannot log in"), "{second}");
    let wrong = cluster.config().replace("monitor-secret", "wrong-secret");
    check(&wrong).fails().says("the monitor, sluice, is refused: error 1045").omits("secret");
}

#[test]
fn replicas_that_get_no_reads_are_named() {
    let cluster = Lease::shared(&tables("item"));
    let frozen = Frozen::new(&cluster.replicas()[..1]);
    cluster.primary().root().run("UPDATE shop.item SET n = 1");
    check(&cluster.config()).passes().says("more than max_lag, 1s, behind");
    drop(frozen);
    cluster.replicas()[0].delay(5);
    cluster.replicas()[1].root().run("STOP REPLICA SQL_THREAD");
    check(&cluster.config()).fails().says("apply writes 5s late").says("its SQL thread is stopped");
}

#[test]
fn a_file_with_the_wrong_servers_fails() {
    let cluster = Lease::shared("");
    let [primary, replica] = [0, 1].map(|place| cluster.servers()[place].address());
    let swapped =
        cluster.config().replace(&primary, "#").replace(&replica, &primary).replace('#', &replica);
    check(&swapped).fails().says("it is a read-only replica of replica1");
    // One refuses connections, and one never says a word.
    let (closed, silent) = (Port::free(), TcpListener::bind("127.0.0.1:0").unwrap());
    let config = (cluster.config().replace(&primary, &format!("127.0.0.1:{}", closed.number())))
        .replace(&replica, &silent.local_addr().unwrap().to_string());
    let ran = check(&config).fails().says("2 errors").says("does not answer: no answer in");
    ran.says("cannot be checked without the primary");
}

#[test]
fn rules_and_filters_are_checked_against_the_tables() {
    let odd = "CREATE TABLE odd (id INT PRIMARY KEY, day DATE, czech VARCHAR(9) COLLATE utf8mb4_czech_ci);\
               CREATE VIEW seen AS SELECT id FROM item";
    let cluster = Lease::shared(&(tables("item") + odd));
    let mut config = cluster.config() + "[[rule]]\ntable = ['item', 'itme']\nread = 'replica1'\n";
    let filters = [
        ("gone", "id", "doesn't exist"),
        ("item", "gone", "no such column"),
        ("odd", "day", "its type is date"),
        ("odd", "czech", "utf8mb4_czech_ci"),
        ("seen", "id", "not in a plain InnoDB table"),
    ];
    for (table, column, _) in filters {
        config += &format!("[[filter]]\ntable = 'shop.{table}'\ncolumn = '{column}'\n");
    }
    let ran = check(&config).fails().says("no table or view matches \"itme\"").says("5 errors");
    for (table, column, why) in filters {
        let why = if logs_rows(&cluster) { why } else { "set it to ROW" };
        let start = format!("shop.{table}.{column} cannot be built");
        assert!(
            ran.text.lines().any(|line| line.contains(&start) && line.contains(why)),
            "{}",
            ran.text
        );
    }
}

#[test]
fn settings_and_a_second_primary_are_found() {
    let cluster = Lease::private(&Options { replicas: 1, ..Options::default() }, &tables("item"));
    let (mut primary, mut replica) = (cluster.primary().root(), cluster.replicas()[0].root());
    primary
        .run("SET GLOBAL autocommit = 0; SET GLOBAL TRANSACTION ISOLATION LEVEL READ UNCOMMITTED");
    replica.run("SET GLOBAL read_only = 0");
    let ran =
        check(&cluster.config()).passes().says("autocommit is OFF").says("is READ-UNCOMMITTED");
    ran.says("warning  it is writable");
    let desk = Desk::with(&cluster.config());
    desk.run(&["explain", "SELECT n FROM shop.item"]).passes().says("autocommit_off");
    primary.run("SET GLOBAL binlog_format = MIXED");
    replica.run("STOP REPLICA; RESET REPLICA ALL");
    check(&(cluster.config() + FILTER))
        .fails()
        .says("Sluice will not start")
        .says("binlog_format is MIXED");
}

#[test]
fn offline_checks_the_file_and_its_certificates() {
    let rules =
        "[[rule]]\ntable = '*'\nread = 'primary'\n[[rule]]\ntable = 'a'\nread = 'replicas'\n";
    let offline = |desk: &Desk| desk.run(&["check", "--offline"]);
    offline(&Desk::with(&format!("{OFFLINE}{rules}")))
        .passes()
        .says("rule 2 (line 7) can never apply");
    offline(&Desk::with(&format!("{OFFLINE}thread = 1"))).fails().says("config.toml:4: thread");

    let desk = Desk::with(&format!("{OFFLINE}[tls]\ncert = 'cert.pem'\nkey = 'key.pem'\n"));
    let pem = |label: &str| format!("-----BEGIN {label}-----\nAAAA\n-----END {label}-----\n");
    fs::write(desk.0.path().join("cert.pem"), pem("CERTIFICATE")).unwrap();
    fs::write(desk.0.path().join("key.pem"), pem("PRIVATE KEY")).unwrap();
    offline(&desk).fails().says("cert.pem");
}
