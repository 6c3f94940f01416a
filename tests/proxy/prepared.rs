//! Binary prepared statements, which may run on any connection to any server.

use std::time::Instant;

use sluice_lab::mysql::Conn;
use sluice_lab::{Proxy, Sql, wait_for};

use crate::raw::{
    Caps, Client, Double, Expect, Int, Login, Long, Null, SLUICE, Stage, Status, TIGHT, Text, com,
    compare, play, private, through,
};

#[test]
fn ids_belong_to_one_client() {
    compare("", |stage| {
        let (mut first, mut second) = (stage.client(), stage.client());
        let name = first.prepare("SELECT name FROM item WHERE id = ?");
        second.unrecorded(|client| assert_eq!(client.execute(name, &[Int(1)]).text, "error 1243"));
        let digit = second.prepare("SELECT n FROM digit WHERE n = ?");
        let same = second.prepare("SELECT name FROM item WHERE id = ?");
        stage.crowd(2);
        assert_eq!(second.execute(digit, &[Int(2)]).text, "2");
        assert_eq!(second.execute(same, &[Int(2)]).text, "two");
        second.close(same);
        second.close(9999);
        second.unrecorded(|client| assert_eq!(client.execute(same, &[Int(1)]).text, "error 1243"));
        assert_eq!(first.execute(name, &[Int(1)]).text, "one");
        // The messages name a function inside the server.
        first.unrecorded(|client| {
            assert_eq!(client.execute(9999, &[]).text, "error 1243");
            assert_eq!(client.reset_statement(9999).text, "error 1243");
        });
        assert_eq!(first.try_prepare("SELECT nothing FROM item").text, "error 1054");
    });
}

#[test]
fn each_execution_is_routed_by_itself_and_keeps_the_types() {
    through("", "", |stage| {
        for extra in [Caps::empty(), Caps::CLIENT_QUERY_ATTRIBUTES | Caps::CLIENT_DEPRECATE_EOF] {
            let mut client = stage.client_as(Login::app().with(extra));
            let id = client.prepare("SELECT CONCAT(name, ?, ?, ? IS NULL) FROM place");
            client.run("BEGIN");
            assert_eq!(client.execute(id, &[Int(1), Text("a"), Null]).text, "primary1a1");
            client.run("COMMIT");
            wait_for("an execution on a replica", || {
                let text = client.execute_untyped(id, &[Int(2), Text("b"), Text("")]).text;
                assert!(text.ends_with("2b0"), "{text}");
                text == "replica2b0"
            });
        }
    });
}

#[test]
fn clients_that_share_a_statement_keep_their_own_types() {
    compare("", |stage| {
        let sql = "SELECT CONCAT(name, ?) FROM item WHERE id = 1";
        let (mut numbers, mut words) = (stage.client(), stage.client());
        let (by_number, by_word) = (numbers.prepare(sql), words.prepare(sql));
        // MySQL derives a result's width from the parameters that its statement has had.
        numbers.unrecorded(|numbers| {
            words.unrecorded(|words| {
                assert_eq!(numbers.execute(by_number, &[Int(1)]).text, "one1");
                assert_eq!(words.execute(by_word, &[Text("a")]).text, "onea");
                assert_eq!(numbers.execute_untyped(by_number, &[Int(2)]).text, "one2");
                assert_eq!(words.execute_untyped(by_word, &[Text("b")]).text, "oneb");
            });
        });
    });
}

#[test]
fn another_clients_double_does_not_round_an_integer() {
    compare("", |stage| {
        let (mut rough, mut exact) = (stage.client(), stage.client());
        for value in ["?", "CONCAT(? + 0)"] {
            let sql = format!("SELECT {value} FROM digit WHERE n = 1 FOR UPDATE");
            assert_eq!(rough.query_prepared(&sql, &[Double(1.5)]).text, "1.5");
            assert_eq!(exact.query_prepared(&sql, &[Int((1 << 53) + 1)]).text, "9007199254740993");
        }
    });
}

#[test]
fn clients_that_share_a_statement_keep_their_own_settings() {
    compare("", |stage| {
        let epoch = stage.by_flavour("FROM_UNIXTIME(1)", "TIMESTAMP'1970-01-01 00:00:01+00:00'");
        let hour = format!("HOUR({epoch})");
        let month = "MONTHNAME('2020-03-01' + INTERVAL n DAY)";
        let week = "WEEK('2021-01-01' + INTERVAL n DAY)";
        let joined = "GROUP_CONCAT(n, 'abcde')";
        for (variable, value, turns) in [
            ("div_precision_increment", "n / 3", [("8", "0.33333333"), ("DEFAULT", "0.3333")]),
            ("lc_time_names", month, [("'de_DE'", "März"), ("DEFAULT", "March")]),
            ("default_week_format", week, [("3", "53"), ("DEFAULT", "0")]),
            ("group_concat_max_len", joined, [("4", "1abc"), ("DEFAULT", "1abcde")]),
            ("time_zone", &hour, [("'+05:00'", "5"), ("'+01:00'", "1")]),
        ] {
            let sql = format!("SELECT {value} FROM digit WHERE n = 1 FOR UPDATE");
            for (setting, expected) in turns {
                let mut client = stage.client();
                client.run(&format!("SET {variable} = {setting}"));
                assert_eq!(client.query_prepared(&sql, &[]).text, expected, "{variable}");
                client.quit();
            }
        }
    });
}

#[test]
fn a_statement_keeps_the_meaning_it_was_prepared_with() {
    compare(
        "CREATE DATABASE other; CREATE TABLE other.digit (n INT); INSERT INTO other.digit VALUES (42)",
        |stage| {
            let mut client = stage.client();
            client.run("SET sql_mode = 'PIPES_AS_CONCAT'");
            let read = "SELECT n || 'x', LENGTH('é'), CHAR_LENGTH('é'), HOUR(FROM_UNIXTIME(0)) \
                    FROM digit ORDER BY n LIMIT 1";
            let ids = [client.prepare(read), client.prepare(&format!("{read} FOR UPDATE"))];
            client.run("USE other");
            client.run("SET sql_mode = '', character_set_client = latin1, time_zone = '+06:00'");
            stage.crowd(2);
            for id in ids {
                assert_eq!(client.execute(id, &[]).text, "0x,2,1,6");
            }
            client.check("SELECT DATABASE(), @@sql_mode, n FROM digit FOR UPDATE", "other,,42");
            assert_eq!(client.query_prepared("SELECT n FROM digit", &[]).text, "42");
        },
    );
}

#[test]
fn a_statement_prepared_without_a_schema_leaves_none_behind() {
    compare("", |stage| {
        let mut client = stage.client_as(Login::app().schema(""));
        let id = client.prepare("SELECT n FROM shop.digit WHERE n = 1 FOR UPDATE");
        stage.crowd(2);
        assert_eq!(client.execute(id, &[]).text, "1");
        assert_eq!(client.try_prepare("SELECT n FROM digit").text, "error 1046");
        client.run("USE shop");
        client.run("BEGIN");
        assert_eq!(client.execute(id, &[]).text, "1");
        client.check("SELECT DATABASE()", "shop");
    });
}

#[test]
fn long_data_waits_for_the_execution_and_is_used_once() {
    compare("CREATE TABLE page (id INT PRIMARY KEY, body TEXT)", |stage| {
        let mut client = stage.client();
        let insert = client.prepare("INSERT INTO page VALUES (?, ?)");
        let read = client.prepare("SELECT id FROM item WHERE name = ?");
        client.send_long_data(insert, 1, "first ");
        client.send_long_data(read, 0, "tw");
        stage.crowd(2);
        client.send_long_data(insert, 1, "second");
        client.send_long_data(read, 0, "o");
        assert_eq!(client.execute(read, &[Long]).text, "2");
        assert_eq!(client.execute(insert, &[Int(1), Long]).text, "ok 1");
        assert_eq!(client.execute(insert, &[Int(2), Text("inline")]).text, "ok 1");
        client.send_long_data(insert, 1, "dropped");
        assert_eq!(client.reset_statement(insert).text, "ok 0");
        assert_eq!(client.execute(insert, &[Int(3), Text("reset")]).text, "ok 1");
        client.send_long_data(insert, 1, "failed");
        assert_eq!(client.execute(insert, &[Int(3), Long]).text, "error 1062");
        assert_eq!(client.execute(insert, &[Int(4), Text("after")]).text, "ok 1");
        client.check("SELECT body FROM page", "first second;inline;reset;after");
        client.send_long_data(insert, 7, "no such parameter");
        let refusal = client.unrecorded(|client| client.execute(insert, &[Int(5), Text("")]));
        assert_eq!(refusal.text, "error 1210");
    });
}

#[test]
fn cursors_keep_their_place() {
    for eof in [Caps::empty(), Caps::CLIENT_DEPRECATE_EOF] {
        compare("", |stage| {
            let mut client = stage.client_as(Login::app().with(eof));
            let sql = "SELECT n FROM digit WHERE n >= ? ORDER BY n";
            let (low, high) = (client.prepare(sql), client.prepare(sql));
            let opened = client.open_cursor(low, &[Int(0)]);
            assert_eq!(opened.text, "empty");
            assert!(opened.status.contains(Status::SERVER_STATUS_CURSOR_EXISTS));
            client.open_cursor(high, &[Int(7)]);
            assert_eq!(client.fetch(low, 2).text, "0;1");
            stage.crowd(1);
            client.check("SELECT name FROM item WHERE id = 1", "one");
            let last = client.fetch(high, 9);
            assert_eq!(last.text, "7;8;9");
            assert!(last.status.contains(Status::SERVER_STATUS_LAST_ROW_SENT));
            assert_eq!(client.fetch(low, 2).text, "2;3");
            client.open_cursor(low, &[Int(5)]);
            assert_eq!(client.fetch(low, 1).text, "5");
            client.reset_statement(low);
            stage.crowd(2);
            // The message quotes the id.
            client.unrecorded(|client| assert_eq!(client.fetch(low, 1).text, "error 1421"));
            assert_eq!(client.open_cursor(high, &[Int(9)]).text, "empty");
            assert_eq!(client.fetch(high, 9).text, "9");
            // MySQL cannot run a statement without a cursor once it has had one.
            let mut other = stage.client_as(Login::app().with(eof));
            other.run("BEGIN");
            assert_eq!(other.query_prepared(sql, &[Int(9)]).text, "9");
        });
    }
}

#[test]
fn a_cursor_holds_its_connection_until_the_last_row_a_reset_or_a_close() {
    through("", "[pool]\nmax_connections = 1", |stage| {
        let (mut client, mut other) = (stage.client(), stage.client());
        let endings: [fn(&mut Client, u32); 3] = [
            |client, id| assert_eq!(client.fetch(id, 99).text, "8;9"),
            |client, id| assert_eq!(client.reset_statement(id).text, "ok 0"),
            Client::close,
        ];
        for end in endings {
            let id = client.prepare("SELECT n FROM digit WHERE n > 7");
            client.open_cursor(id, &[]);
            assert_eq!(client.place(), "primary");
            end(&mut client, id);
            other.check("SELECT n FROM digit WHERE n = 1 FOR UPDATE", "1");
            client.await_replica();
        }
    });
}

#[test]
fn a_call_gives_every_result_and_its_out_parameters() {
    let setup = "CREATE PROCEDURE report(IN low INT, OUT total INT, INOUT twice INT) BEGIN
        SELECT n FROM digit WHERE n > low; SELECT name FROM item;
        SET total = 45, twice = twice * 2; END";
    for eof in [Caps::empty(), Caps::CLIENT_DEPRECATE_EOF] {
        compare(setup, |stage| {
            let mut client = stage.client_as(Login::app().with(eof));
            let id = client.prepare("CALL report(?, ?, ?)");
            let reply = client.execute(id, &[Int(7), Null, Int(4)]);
            assert_eq!(reply.text, "8;9 / one;two / 45,8 / ok 0");
            client.check("SELECT 1", "1");
        });
    }
}

#[test]
fn prepared_statements_change_the_session_when_executed() {
    compare("", |stage| {
        let (mut client, mut other) = (stage.client(), stage.client());
        let hour = "SELECT HOUR(FROM_UNIXTIME(n)) FROM digit WHERE n = 0";
        client.run("SET time_zone = '+01:00'");
        let zone = client.prepare("SET time_zone = ?");
        let off = client.prepare("SET autocommit = 0");
        client.check(hour, "1");
        for hours in ["2", "3"] {
            client.execute(zone, &[Text(&format!("+0{hours}:00"))]);
            stage.crowd(2);
            client.check(hour, hours);
        }
        client.execute(off, &[]);
        client.query_prepared("DELETE FROM item", &[]);
        stage.crowd(1);
        other.check("SELECT COUNT(*) FROM item", "2");
        assert_eq!(client.query_prepared("COMMIT", &[]).text, "ok 0");
        other.check("SELECT COUNT(*) FROM item", "0");
    });
}

#[test]
fn use_and_begin_can_be_prepared_where_the_server_allows() {
    play(
        "CREATE DATABASE other",
        "a: binary BEGIN => ok 0 || error 1295
         a: DELETE FROM item
         crowd 1
         a: binary ROLLBACK
         a: SELECT COUNT(*) FROM item => 2 || 0
         a: binary USE other => ok 0 || error 1295
         crowd 2
         a: SELECT DATABASE() => other || shop",
    );
}

#[test]
fn metadata_follows_ddl() {
    compare("", |stage| {
        let (mut client, mut migrator) = (stage.client(), stage.client());
        let sql = "SELECT * FROM item WHERE id = 1";
        let old = client.prepare(sql);
        assert_eq!(client.execute(old, &[]).text, "1,one");
        migrator.run("ALTER TABLE item ADD extra INT DEFAULT 7");
        assert_eq!(client.try_prepare(sql).columns, ["id", "name", "extra"]);
        // A server flags the change only on a connection that had the statement before it.
        client.unrecorded(|client| assert_eq!(client.execute(old, &[]).text, "1,one,7"));
        migrator.run("CREATE TEMPORARY TABLE item AS SELECT 1 AS id");
        assert_eq!(migrator.try_prepare(sql).columns, ["id"]);
        assert_eq!(client.try_prepare(sql).columns.len(), 3);
        client.run("DROP TABLE item");
        assert_eq!(client.try_prepare(sql).text, "error 1146");
        assert_eq!(client.execute(old, &[]).text, "error 1146");
    });
}

#[test]
fn metadata_follows_ddl_that_went_around_sluice() {
    through("", "threads = 1", |stage| {
        let mut client = stage.client();
        assert_eq!(client.try_prepare("SELECT * FROM item").columns.len(), 2);
        stage.cluster.primary().root().run("ALTER TABLE shop.item ADD extra INT");
        wait_for("the new column", || client.try_prepare("SELECT * FROM item").columns.len() == 3);
    });
}

#[test]
fn malformed_executions_are_refused_and_the_session_goes_on() {
    through("", "", |stage| {
        let mut client = stage.client();
        let id = client.prepare("SELECT n FROM digit WHERE n = ?");
        assert_eq!(client.execute_untyped(id, &[Int(1)]).text, "error 1210");
        let whole = client.execute_payload(id, &[Int(1)], true, false);
        for length in 1..whole.len() - 8 {
            let reply = client.ask(&whole[..length], Expect::BinaryResults);
            assert!(reply.text.starts_with("error"), "{length} bytes: {reply}");
        }
        assert!(client.command(&[com::FETCH]).text.starts_with("error"));
        assert_eq!(client.execute(id, &[Int(1)]).text, "1");
    });
}

#[test]
fn the_pool_never_uses_up_the_servers_statements() {
    private(0, &["--max-prepared-stmt-count=20"], "", |stage| {
        let proxy = Proxy::start(SLUICE, stage.cluster, TIGHT);
        let mut clients: Vec<_> = (0..3).map(|_| Login::app().connect(proxy.port())).collect();
        let mut statements = Vec::new();
        for n in 0..60 {
            let id = clients[n % 3].prepare(&format!("SELECT {n} FROM place"));
            statements.push((n, id));
        }
        for (n, id) in statements {
            // Open transactions spread the statements over both connections.
            clients[n % 3].run("BEGIN");
            assert_eq!(clients[n % 3].execute(id, &[]).text, n.to_string());
            clients[(n + 2) % 3].run("COMMIT");
        }
        assert_eq!(stage.client().query_prepared("SELECT 'direct'", &[]).text, "direct");
        // One client alone meets the limit, as it would on the server.
        assert_eq!(clients[2].try_prepare("SELECT 1").text, "error 1461");
    });
}

/// The server's `max_prepared_stmt_count` in the tests of closed statements.
const STATEMENT_LIMIT: usize = 100;

fn get_server_count(root: &mut Conn, status_name: &str) -> usize {
    root.one::<(String, usize)>(&format!("SHOW GLOBAL STATUS LIKE '{status_name}'")).1
}

/// Prepares, executes and closes `count` distinct statements.
fn run_closed_statements(client: &mut Client, count: usize) {
    for index in 0..count {
        let id = client.prepare(&format!("SELECT {index} FROM place"));
        assert_eq!(client.execute(id, &[]).text, index.to_string());
        client.close(id);
    }
}

fn run_with_statement_limit(setup: &str, test: impl FnOnce(&Stage, &dyn Fn() -> Proxy, Conn)) {
    private(0, &[&format!("--max-prepared-stmt-count={STATEMENT_LIMIT}")], setup, |stage| {
        let start_proxy = || Proxy::start(SLUICE, stage.cluster, "threads = 3");
        test(stage, &start_proxy, stage.cluster.primary().root());
    });
}

#[test]
fn closed_statements_are_reused_within_a_budget_and_expire() {
    run_with_statement_limit("", |stage, start_proxy, mut root| {
        let proxy = start_proxy();
        let mut client = Login::app().connect(proxy.port());
        let count_before = get_server_count(&mut root, "Com_stmt_prepare");
        (0..50).for_each(|_| run_closed_statements(&mut client, 4));
        let prepare_count = get_server_count(&mut root, "Com_stmt_prepare") - count_before;
        assert!(prepare_count <= 20, "{prepare_count} of 200 statements were prepared");

        run_closed_statements(&mut client, STATEMENT_LIMIT);
        let mut direct_client = stage.client();
        (0..70).for_each(|index| drop(direct_client.run(&format!("PREPARE s{index} FROM 'DO 1'"))));
        direct_client.quit();

        // These are closed by a reset and by a disconnect.
        let mut other_client = Login::app().connect(proxy.port());
        for index in 0..30 {
            client.prepare(&format!("SELECT 'a{index}' FROM place"));
            other_client.prepare(&format!("SELECT 'b{index}' FROM place"));
        }
        client.command(&[com::RESET]);
        drop(other_client);
        let started = Instant::now();
        wait_for("all to expire", || get_server_count(&mut root, "Prepared_stmt_count") == 0);
        assert!(started.elapsed().as_secs() < 50, "they were closed with the idle connections");
    });
}

#[test]
fn cached_statements_on_any_connection_do_not_fail_another_clients_prepare() {
    let setup =
        "CREATE PROCEDURE run_dynamic() BEGIN PREPARE d FROM 'DO 1'; DEALLOCATE PREPARE d; END";
    run_with_statement_limit(setup, |stage, start_proxy, mut root| {
        let prepare_text = |client: &mut Client, count: usize| {
            (0..count).for_each(|index| drop(client.run(&format!("PREPARE s{index} FROM 'DO 1'"))));
        };
        for form in ["text", "batch", "binary", "execute", "call"] {
            wait_for("no statements", || get_server_count(&mut root, "Prepared_stmt_count") == 0);
            let proxy = start_proxy();
            let [mut client, mut pinned_client, mut pooled_client] =
                [(); 3].map(|()| Login::app().connect(proxy.port()));
            let earlier_id = client.prepare("SELECT 'earlier' FROM place");
            pinned_client.run("BEGIN");
            run_closed_statements(&mut pinned_client, 12);
            run_closed_statements(&mut pooled_client, 12);
            let mut direct_client = stage.client();
            let mut exhaust_limit = || {
                let mut statements = (0..).map(|index| format!("PREPARE s{index} FROM 'DO 1'"));
                statements.find(|sql| direct_client.query(sql).text == "error 1461");
            };
            match form {
                "text" => {
                    prepare_text(&mut client, STATEMENT_LIMIT);
                    client.check("PREPARE excess FROM 'DO 1'", "error 1461");
                }
                "batch" => {
                    let batch = (0..90).map(|index| format!("PREPARE s{index} FROM 'DO 1';"));
                    client.run(&batch.collect::<String>());
                }
                "binary" => {
                    exhaust_limit();
                    assert_eq!(client.query_prepared("SELECT 'new' FROM place", &[]).text, "new");
                }
                "execute" => {
                    // These take the idle connections, so that the statement is prepared again.
                    pooled_client.run("BEGIN");
                    let mut clients = [(); 3].map(|()| Login::app().connect(proxy.port()));
                    clients.iter_mut().for_each(|client| drop(client.run("BEGIN")));
                    exhaust_limit();
                    assert_eq!(client.execute(earlier_id, &[]).text, "earlier");
                }
                _ => {
                    exhaust_limit();
                    wait_for("the caches to shrink", || {
                        get_server_count(&mut root, "Prepared_stmt_count") < STATEMENT_LIMIT
                    });
                    client.run("CALL run_dynamic()");
                }
            }
            pinned_client.run("COMMIT");
        }
    });
}

#[test]
fn blocked_prepare_can_be_killed_and_is_not_sent_again() {
    through("", "", |stage| {
        let (mut client, mut killer) = (stage.client(), stage.client());
        let (mut lock_holder, mut root) = (stage.client(), stage.cluster.primary().root());
        // Only an exclusive metadata lock blocks a PREPARE. This DDL waits for one.
        lock_holder.run("BEGIN; SELECT n FROM digit");
        let mut migrator = Login::app().connect(stage.cluster.primary().port());
        migrator.start("ALTER TABLE digit ADD extra INT");
        let mut await_blocked_thread = |command: &str| {
            let sql = format!(
                "SELECT id FROM information_schema.processlist \
                 WHERE command = '{command}' AND state LIKE 'Waiting%lock'"
            );
            wait_for(command, || !root.rows::<u32>(&sql).is_empty());
            root.one::<u32>(&sql)
        };
        await_blocked_thread("Query");
        let payload = [&[com::PREPARE][..], b"SELECT n FROM digit"].concat();

        client.send(&payload);
        await_blocked_thread("Prepare");
        killer.run(&format!("KILL QUERY {}", client.id));
        assert_eq!(client.finish(), "error 1317");
        client.check("SELECT ROW_COUNT()", "-1");

        client.send(&payload);
        let thread_id = await_blocked_thread("Prepare");
        root.run(&format!("KILL {thread_id}"));
        client.await_close();
        lock_holder.run("COMMIT");
        migrator.finish();
    });
}
