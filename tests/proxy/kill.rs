//! Connection ids, `KILL`, and clients or server connections that go away.

use std::thread;

use sluice_lab::mysql::Conn;
use sluice_lab::mysql::prelude::Queryable;
use sluice_lab::{Proxy, Server, Sql, wait_for};

use crate::raw::{Client, Int, Login, SLUICE, Stage, TIGHT, com, private, through};
use crate::support::{await_logged, logged};

/// Statements on `item` wait on these servers until the connections drop.
fn lock_items(servers: &[Server]) -> Vec<Conn> {
    let mut roots: Vec<_> = servers.iter().map(Server::root).collect();
    roots.iter_mut().for_each(|root| root.run("LOCK TABLES shop.item WRITE"));
    roots
}

/// Ends the server connection that runs `sql`, and returns the server's name.
fn break_connection<'a>(stage: &'a Stage, sql: &str) -> &'a str {
    stage.await_running(sql);
    let (server, thread) = stage.running(sql)[0];
    server.root().run(&format!("KILL {thread}"));
    server.name()
}

/// Ends every connection of `app` to the primary.
fn kill_pooled_connections(stage: &Stage) {
    let mut root = stage.cluster.primary().root();
    let pooled = "SELECT id FROM information_schema.processlist WHERE user = 'app'";
    for id in root.rows::<u32>(pooled) {
        // It may have ended by itself since.
        let _ = root.query_drop(format!("KILL {id}"));
    }
    wait_for("the connections to end", || root.rows::<u32>(pooled).is_empty());
}

#[test]
fn the_greeting_and_connection_id_agree() {
    through("", TIGHT, |stage| {
        let (mut client, other) = (stage.client(), stage.client());
        assert_ne!(client.id, other.id);
        let id = client.id.to_string();
        let reply = client.query("SELECT CONNECTION_ID()");
        assert_eq!((&reply.text, &*reply.columns[0]), (&id, "CONNECTION_ID()"));
        stage.crowd(2);
        assert_eq!(client.query_prepared("select connection_id() as id", &[]).text, id);
        client.await_replica();
    });
}

#[test]
fn kill_query_stops_only_that_clients_statement_and_it_is_not_retried() {
    through("", "threads = 2", |stage| {
        let (mut victim, mut bystander, mut killer) =
            (stage.client(), stage.client(), stage.client());
        for sql in ["SELECT name FROM item", "DELETE FROM item"] {
            victim.await_replica();
            let watch = stage.cluster.watch();
            let locks = lock_items(stage.cluster.servers());
            victim.start(sql);
            bystander.start("SELECT COUNT(*) FROM item");
            stage.await_running(sql);
            stage.await_running("SELECT COUNT(*) FROM item");
            killer.check(&format!("KILL QUERY {}", victim.id), "ok 0");
            assert_eq!(victim.finish(), "error 1317");
            drop(locks);
            assert_eq!(bystander.finish(), "2");
            assert_eq!(watch.counts(sql).iter().sum::<usize>(), 1, "{sql}");
            victim.check("SELECT COUNT(*) FROM item", "2");
        }
    });
}

#[test]
fn killing_an_idle_clients_query_spares_whoever_has_its_old_connection() {
    through("", "threads = 1\n[pool]\nmax_connections = 1", |stage| {
        let (mut idle, mut busy, mut killer) = (stage.client(), stage.client(), stage.client());
        idle.run("DELETE FROM item WHERE id = 1");
        let locks = lock_items(&stage.cluster.servers()[..1]);
        busy.start("UPDATE item SET name = ''");
        stage.await_running("UPDATE item");
        killer.check(&format!("KILL QUERY {}", idle.id), "ok 0");
        drop(locks);
        assert_eq!(busy.finish(), "ok 1");
        idle.check("SELECT COUNT(*) FROM item", "1");
    });
}

#[test]
fn kill_query_keeps_the_transaction() {
    through("", TIGHT, |stage| {
        let (mut victim, mut killer) = (stage.client(), stage.client());
        victim.run("BEGIN; INSERT INTO digit VALUES (10)");
        let locks = lock_items(&stage.cluster.servers()[..1]);
        victim.start("DELETE FROM item");
        stage.await_running("DELETE FROM item");
        killer.check(&format!("KILL QUERY {}", victim.id), "ok 0");
        assert_eq!(victim.finish(), "error 1317");
        drop(locks);
        victim.run("COMMIT");
        killer.check("SELECT MAX(n) FROM digit", "10");
    });
}

#[test]
fn kill_query_stops_a_statement_that_waits_for_the_pool() {
    through("", "threads = 1\n[pool]\nmax_connections = 1\nwait = '20s'", |stage| {
        let (mut holder, mut victim, mut killer) = (stage.client(), stage.client(), stage.client());
        holder.run("BEGIN");
        victim.start("DELETE FROM item");
        // A `KILL QUERY` that comes before the statement has no effect.
        thread::scope(|scope| {
            let (victim_id, waiting) = (victim.id, scope.spawn(|| victim.finish()));
            wait_for("the statement to be interrupted", || {
                killer.check(&format!("KILL QUERY {victim_id}"), "ok 0");
                waiting.is_finished()
            });
            assert_eq!(waiting.join().unwrap(), "error 1317");
        });
        holder.run("COMMIT");
        killer.check("SELECT COUNT(*) FROM item", "2");
        await_logged(stage.proxy.unwrap(), &["routed", &format!("client={}", killer.id)]);
        let counted_writes = logged(stage.proxy.unwrap(), &["reason=\"write\""]);
        assert_eq!(counted_writes, [""; 0], "a write that never ran was counted");
    });
}

#[test]
fn kill_closes_the_client_and_ends_its_state() {
    through("", "", |stage| {
        let mut killer = stage.client();
        for by_command in [false, true] {
            let mut victim = stage.client();
            victim.run("DO GET_LOCK('job', 30); BEGIN; DELETE FROM item");
            let reply = match by_command {
                false => killer.query(&format!("KILL {}", victim.id)),
                true => {
                    killer.command(&[&[com::PROCESS_KILL][..], &victim.id.to_le_bytes()].concat())
                }
            };
            assert_eq!(reply.text, "ok 0");
            victim.await_close();
            killer.check("SELECT COUNT(*) FROM item FOR UPDATE", "2");
            wait_for("the lock", || killer.run("SELECT IS_FREE_LOCK('job')") == "1");
            killer.check(&format!("KILL {}", victim.id), "error 1094");
        }
        killer.check(&format!("KILL QUERY {}", killer.id), "error 1317");
        killer.check(&format!("KILL {}", killer.id), stage.by_flavour("error 1927", "error 1317"));
        killer.await_close();
    });
}

#[test]
fn another_account_may_not_kill() {
    let setup = "CREATE USER guest IDENTIFIED BY 'pw'; GRANT SELECT ON shop.* TO guest";
    through(setup, "[[user]]\nname = 'guest'\npassword = 'pw'", |stage| {
        let (mut victim, mut guest) = (stage.client(), stage.client_as(Login::of("guest", "pw")));
        guest.check(&format!("KILL {}", victim.id), "error 1095");
        guest.check(&format!("KILL QUERY {}", victim.id), "error 1095");
        victim.check("SELECT 1", "1");
    });
}

#[test]
fn kill_accepts_the_ids_in_the_process_list() {
    through("", "", |stage| {
        let (mut victim, mut killer) = (stage.client(), stage.client());
        let _locks = lock_items(&stage.cluster.servers()[..1]);
        victim.start("DELETE FROM item");
        stage.await_running("DELETE FROM item");
        let list = killer.run("SHOW FULL PROCESSLIST");
        let row = list.split(';').find(|row| row.contains("DELETE FROM item")).expect(&list);
        killer.check(&format!("KILL QUERY {}", row.split(',').next().unwrap()), "ok 0");
        assert_eq!(victim.finish(), "error 1317");
    });
}

#[test]
fn a_client_that_vanishes_leaves_nothing_for_the_next() {
    through("", "threads = 1\n[pool]\nmax_connections = 1\nwait = '50s'", |stage| {
        let mut next = stage.client();
        let big = "SELECT REPEAT('x', 99999) FROM digit a, digit b, digit c";
        for before in ["DO 1", "BEGIN; DELETE FROM item; SET @mine = 1"] {
            let mut leaver = stage.client();
            leaver.run(before);
            leaver.start(big);
            leaver.packet().unwrap();
            drop(leaver);
            for _ in 0..4 {
                next.check("SELECT COUNT(*) FROM item", "2");
            }
            next.check("SELECT COUNT(*) FROM item FOR UPDATE", "2");
        }
        next.check("SELECT @mine IS NULL", "1");
    });
}

#[test]
fn only_a_client_with_state_is_dropped_with_its_server_connection() {
    through("", "", |stage| {
        let states =
            ["BEGIN", "DO GET_LOCK('job', 0)", "CREATE TEMPORARY TABLE t (n INT)", "SET @mine = 1"];
        let holders = states.map(|sql| {
            let mut client = stage.client();
            client.run(sql);
            client
        });
        let mut free = stage.client();
        free.run("SET time_zone = '+01:00'");
        free.run("INSERT INTO item (name) VALUES ('new')");
        kill_pooled_connections(stage);
        holders.into_iter().for_each(|mut holder| holder.await_close());
        free.check("SELECT @@time_zone, LAST_INSERT_ID()", "+01:00,3");
    });
}

#[test]
fn a_write_whose_connection_breaks_is_never_retried() {
    through("", "", |stage| {
        let mut client = stage.client();
        let watch = stage.cluster.watch();
        let locks = lock_items(&stage.cluster.servers()[..1]);
        client.start("DELETE FROM item");
        break_connection(stage, "DELETE FROM item");
        client.await_close();
        drop(locks);
        assert_eq!(watch.counts("DELETE FROM item"), [1, 0, 0]);
    });
}

#[test]
fn a_commit_during_which_the_primary_crashes_is_never_retried() {
    private(0, &[], "", |stage| {
        let primary = stage.cluster.primary();
        let proxy = Proxy::start(SLUICE, stage.cluster, "");
        let (mut client, mut root) = (Login::app().connect(proxy.port()), primary.root());
        client.run("BEGIN");
        client.run("DELETE FROM item");
        root.run("FLUSH TABLES WITH READ LOCK");
        client.start("COMMIT");
        stage.await_running("COMMIT");
        // On a new connection, the COMMIT would succeed with nothing to commit.
        primary.restart();
        assert_eq!(client.finish(), "closed");
        wait_for("a new login", || Login::app().outcome(proxy.port()) == "ok 0");
        Login::app().connect(proxy.port()).check("SELECT COUNT(*) FROM item", "2");
        let commits = primary.root().rows::<(String, u64)>("SHOW GLOBAL STATUS LIKE 'Com_commit'");
        assert_eq!(commits, [("Com_commit".into(), 0)]);
    });
}

#[test]
fn read_whose_server_thread_is_killed_never_runs_again() {
    through("", "[routing]\nmax_lag = '1h'", |stage| {
        for (hint, has_client_left) in [("replicas", false), ("replicas", true), ("primary", false)]
        {
            let sql = format!("/* sluice: using={hint} */ SELECT name FROM item");
            let mut client = stage.client();
            client.await_replica();
            let watch = stage.cluster.watch();
            let locks = lock_items(stage.cluster.servers());
            client.start(&sql);
            stage.await_running(&sql);
            let client = (!has_client_left).then_some(client);
            assert_eq!(break_connection(stage, &sql) == "primary", hint == "primary");
            if let Some(mut client) = client {
                assert_eq!(client.finish(), "closed");
            }
            wait_for("the read to end", || stage.running(&sql).is_empty());
            drop(locks);
            stage.client().await_replica();
            assert_eq!(watch.counts(&sql).iter().sum::<usize>(), 1, "{sql}");
        }
    });
}

#[test]
fn kill_takes_an_expression_or_a_parameter() {
    through("", "", |stage| {
        let (mut victim, mut killer) = (stage.client(), stage.client());
        let id = victim.id;
        let _locks = lock_items(stage.cluster.servers());
        let kills: [&dyn Fn(&mut Client) -> String; 4] = [
            &|killer| killer.run(&format!("KILL QUERY {} + 1", id - 1)),
            &|killer| killer.query_prepared("KILL QUERY ?", &[Int(id.into())]).text,
            &|killer| {
                killer.run(&format!("SET @victim = {id}"));
                killer.run("KILL QUERY @victim")
            },
            &|killer| {
                killer.run(&format!("PREPARE cancel FROM 'KILL QUERY {id}'"));
                killer.run("EXECUTE cancel")
            },
        ];
        for kill in kills {
            victim.start("SELECT name FROM item");
            stage.await_running("SELECT name FROM item");
            assert_eq!(kill(&mut killer), "ok 0");
            assert_eq!(victim.finish(), "error 1317");
            killer.check("SHOW WARNINGS", "empty");
        }
        killer.check("KILL QUERY 2000000000 + 1", "error 1094");
        killer.check("KILL @victim", "ok 0");
        victim.await_close();
    });
}

#[test]
fn kill_works_at_the_connection_limit_of_an_account() {
    let setup = "CREATE USER tenant IDENTIFIED BY 'pw' WITH MAX_USER_CONNECTIONS 2;
                 GRANT ALL ON shop.* TO tenant";
    through(setup, "threads = 2\n[[user]]\nname = 'tenant'\npassword = 'pw'", |stage| {
        let [mut victim, mut killer] = [(); 2].map(|()| stage.client_as(Login::of("tenant", "pw")));
        let _locks = lock_items(&stage.cluster.servers()[..1]);
        for is_in_transaction in [false, true] {
            killer.run("BEGIN");
            victim.start("DELETE FROM item");
            stage.await_running("DELETE FROM item");
            if !is_in_transaction {
                killer.run("COMMIT");
            }
            killer.check(&format!("KILL QUERY {}", victim.id), "ok 0");
            assert_eq!(victim.finish(), "error 1317");
        }
    });
}

#[test]
fn kill_of_a_server_id_does_not_wait_for_a_full_pool() {
    through("", "[pool]\nmax_connections = 1\nwait = '1h'", |stage| {
        let (mut victim, mut killer) = (stage.client(), stage.client());
        victim.run("BEGIN");
        let id = victim.run("SELECT CONNECTION_ID()");
        killer.check("KILL 999999999", "error 1094");
        killer.check(&format!("KILL {id}"), "ok 0");
        victim.await_close();
    });
}

#[test]
fn connection_id_in_a_transaction_is_the_id_that_the_server_shows() {
    through("", "", |stage| {
        let (mut owner, mut observer) = (stage.client(), stage.client());
        owner.run("BEGIN");
        let id = owner.run("SELECT CONNECTION_ID()");
        owner.run("DO GET_LOCK('swap', 0)");
        observer.check("SELECT IS_USED_LOCK('swap')", &id);
        owner.run("DO RELEASE_LOCK('swap')");
        owner.run("COMMIT");
        owner.check("SELECT CONNECTION_ID()", &id);
        observer.check(&format!("KILL {id}"), "ok 0");
        owner.await_close();
    });
}

#[test]
fn value_that_was_lost_with_a_connection_is_never_guessed() {
    through("", "", |stage| {
        let calculate = "SELECT SQL_CALC_FOUND_ROWS n FROM digit LIMIT 1 FOR UPDATE";
        for (statements, question) in [
            (
                &[
                    "INSERT INTO item VALUES (NULL, 'new')",
                    "INSERT INTO item VALUES (500, 'given')",
                ][..],
                "SELECT LAST_INSERT_ID()",
            ),
            (&[calculate], "SELECT FOUND_ROWS()"),
            (&["INSERT IGNORE INTO digit VALUES (1)"], "SHOW WARNINGS"),
        ] {
            let [mut asking, mut continuing] = [(); 2].map(|()| {
                let mut client = stage.client();
                stage.cluster.primary().root().run("DELETE FROM shop.item WHERE id = 500");
                statements.iter().for_each(|sql| drop(client.run(sql)));
                client
            });
            kill_pooled_connections(stage);
            asking.check(question, "closed");
            continuing.run("INSERT INTO litter (n) SELECT 1");
            assert!(!continuing.query(question).failed(), "{question}");
        }
    });
}

#[test]
fn read_whose_response_has_begun_never_runs_again() {
    through("", "[routing]\nmax_lag = '1h'", |stage| {
        let mut client = stage.client();
        let big = "SELECT REPEAT('x', 99999) FROM digit a, digit b, digit c";
        let watch = stage.cluster.watch();
        client.await_replica();
        client.start(big);
        client.packet().unwrap();
        assert_ne!(break_connection(stage, big), "primary");
        let mut rows = 0;
        while client.packet().is_some_and(|packet| packet[0] != 0xff) {
            rows += 1;
        }
        assert!(rows < 1000);
        assert_eq!(watch.counts(big).iter().sum::<usize>(), 1);
    });
}
