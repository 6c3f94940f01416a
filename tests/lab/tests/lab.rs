//! The lab's own promises, on which every test of the proxy relies.

use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use sluice_lab::mysql::Conn;
use sluice_lab::mysql::prelude::Queryable;
use sluice_lab::{APP, Cluster, Lease, MONITOR, Options, Port, Server, Sql, wait_for};

const TABLE: &str = "CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 0)";

fn app(server: &Server) -> Conn {
    Conn::new(APP.at(server.port()).db_name(Some("shop"))).unwrap()
}

fn values(cluster: &Cluster) -> Vec<i32> {
    cluster.servers().iter().map(|server| app(server).one("SELECT v FROM t")).collect()
}

fn write(cluster: &Cluster, value: i32) {
    app(cluster.primary()).run(&format!("UPDATE t SET v = {value}"));
}

#[test]
fn replicas_follow_and_refuse_writes() {
    let cluster = Lease::shared(TABLE);
    write(&cluster, 1);
    cluster.sync();
    assert_eq!(values(&cluster), [1, 1, 1]);
    for replica in cluster.replicas() {
        let error = app(replica).query_drop("UPDATE t SET v = 2").unwrap_err();
        assert!(error.to_string().contains("1290"), "{error}");
        let mut monitor = Conn::new(MONITOR.at(replica.port())).unwrap();
        assert_eq!(monitor.query_iter("SHOW REPLICA STATUS").unwrap().count(), 1);
    }
}

#[test]
#[should_panic(expected = "1146")]
fn an_error_late_in_a_batch_is_not_lost() {
    let cluster = Cluster::start(&Options { replicas: 0, ..Options::default() });
    cluster.primary().root().run("SELECT 1; DO 2; SELECT * FROM mysql.missing");
}

#[test]
fn frozen_replicas_look_healthy_and_apply_nothing() {
    let cluster = Lease::shared(TABLE);
    let frozen = cluster.freeze();
    write(&cluster, 1);
    thread::sleep(Duration::from_millis(500));
    assert_eq!(values(&cluster), [1, 0, 0]);
    assert!(cluster.replicas().iter().all(|replica| replica.replica_status().is_running()));
    drop(frozen);
    cluster.sync();
    assert_eq!(values(&cluster), [1, 1, 1]);
}

#[test]
fn delayed_replicas_apply_late() {
    let cluster = Lease::shared(TABLE);
    cluster.delay(3);
    let start = Instant::now();
    write(&cluster, 1);
    cluster.sync();
    assert!(start.elapsed() > Duration::from_secs(1));
    assert_eq!(values(&cluster), [1, 1, 1]);
}

#[test]
fn the_watch_sees_what_clients_ran_and_not_what_was_replayed() {
    let cluster = Lease::shared(TABLE);
    app(cluster.primary()).run("SELECT 'before'");
    let watch = cluster.watch();
    let mut replica = app(&cluster.replicas()[1]);
    replica.run("SELECT 1,\n'twice'");
    replica.exec_drop("SELECT ?, 'twice'", (1,)).unwrap();
    app(cluster.primary()).run("CREATE TABLE replayed (id INT PRIMARY KEY)");
    cluster.sync();
    assert_eq!(watch.counts("'twice'"), [0, 0, 2]);
    assert_eq!(watch.ran_on("replayed"), ["primary"]);
    assert_eq!(watch.counts("'before'"), [0, 0, 0]);
}

#[test]
fn servers_pause_die_and_come_back() {
    let cluster = Lease::private(&Options { replicas: 1, ..Options::default() }, TABLE);
    let replica = &cluster.replicas()[0];
    replica.pause();
    let impatient = APP.at(replica.port()).read_timeout(Some(Duration::from_millis(300)));
    assert!(Conn::new(impatient).is_err());
    replica.resume();
    assert_eq!(values(&cluster), [0, 0]);

    for (value, server) in (1..).zip(cluster.servers()) {
        server.kill();
        assert!(TcpStream::connect(server.address()).is_err());
        server.restart();
        write(&cluster, value);
        cluster.sync();
        assert_eq!(values(&cluster), [value, value]);
    }
}

#[test]
fn the_shared_cluster_is_cleaned_between_tests() {
    let cluster = Lease::shared(TABLE);
    cluster.primary().root().run("CREATE DATABASE extra; CREATE USER extra");
    let mut holder = app(cluster.primary());
    holder.run("BEGIN; UPDATE t SET v = 9");
    cluster.replicas()[0].delay(600);
    cluster.replicas()[1].root().run("STOP REPLICA");
    drop(cluster);

    let cluster = Lease::shared(TABLE);
    cluster.primary().root().run("CREATE DATABASE extra; CREATE USER extra");
    assert_eq!(values(&cluster), [0, 0, 0]);
}

#[test]
fn the_shared_cluster_is_replaced_after_a_failure() {
    let failing = thread::spawn(|| {
        let cluster = Lease::shared("");
        cluster.primary().root().run("SET GLOBAL read_only = ON");
        panic!("a test fails");
    });
    assert!(failing.join().is_err());
    assert_eq!(Lease::shared("").primary().root().one::<u8>("SELECT @@read_only + 0"), 0);
}

#[test]
fn nothing_outlives_a_killed_program() {
    let folder = tempfile::tempdir().unwrap();
    let (scratch, config) = (folder.path().join("tmp"), folder.path().join("demo.toml"));
    fs::create_dir(&scratch).unwrap();
    let listen = format!("127.0.0.1:{}", Port::free().number());
    let demo_config = include_str!("../../../config/demo.toml");
    fs::write(&config, demo_config.replace("127.0.0.1:6033", &listen)).unwrap();
    // A proxy that never listens keeps the demo waiting, with its servers up.
    let silent = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/silent-proxy.sh");
    let mut demo = Command::new(demo_program())
        .arg(silent)
        .arg(config)
        .env("TMPDIR", &scratch)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut output = BufReader::new(demo.stdout.take().unwrap());
    let lines = (&mut output).lines().map(Result::unwrap);
    let lines = lines.take_while(|line| !line.starts_with("Starting Sluice"));
    let address = |line: String| line.split(' ').find(|w| w.starts_with("127.")).map(String::from);
    let addresses: Vec<_> = lines.filter_map(address).collect();
    let servers_up = || addresses.iter().filter(|a| TcpStream::connect(a).is_ok()).count();
    wait_for("the proxy's folder", || {
        let mut folders = fs::read_dir(&scratch).unwrap();
        folders.any(|folder| folder.unwrap().path().join("sluice.log").exists())
    });
    let before = servers_up();

    demo.kill().unwrap();
    demo.wait().unwrap();
    assert_eq!(before, 3);
    wait_for("the servers to end", || servers_up() == 0);
    wait_for("the folders to go", || fs::read_dir(&scratch).unwrap().count() == 0);
}

/// `cargo test` builds it beside the folder of the tests, unless it is told to build only those.
fn demo_program() -> std::path::PathBuf {
    std::env::current_exe().unwrap().parent().unwrap().with_file_name("examples/demo")
}
