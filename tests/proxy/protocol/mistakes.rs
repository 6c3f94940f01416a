//! What a careless driver may send. Each test also runs on the primary, which says what is right.

use crate::raw::{Caps, Expect, Int, Login, Text, com, compare, compare_with, through};

#[test]
fn a_command_out_of_sequence_ends_the_session_and_is_not_run() {
    through("", "", |stage| {
        for port in [stage.cluster.primary().port(), stage.port()] {
            let mut client = Login::app().connect(port);
            client.run("DO 1");
            client.write(&client.query_payload("DELETE FROM item"));
            // A server hangs up with bytes unread, which may cost the client its error.
            let reply = client.finish();
            assert!(reply == "error 1156" || reply == "closed" && port != stage.port(), "{reply}");
            stage.client().check("SELECT COUNT(*) FROM item", "2");
        }
    });
}

#[test]
fn a_command_that_is_cut_short_is_refused() {
    through("", "", |stage| {
        let mut client = stage.client_as(Login::app().without(Caps::CLIENT_MULTI_STATEMENTS));
        for payload in [&[com::SET_OPTION][..], &[com::PROCESS_KILL, 1], &[com::FETCH, 1, 0, 0, 0]]
        {
            assert_eq!(client.command(payload).text, "error 1835");
        }
        client.check("DO 1; DO 2", "error 1064");
    });
}

#[test]
fn a_fault_in_long_data_stays_until_the_statement_is_reset() {
    compare("", |stage| {
        let mut client = stage.client();
        let id = client.prepare("SELECT LENGTH(?)");
        client.send_long_data(id, 7, "lost");
        for _ in 0..2 {
            // The messages name a function inside the server.
            let reply = client.unrecorded(|client| client.execute(id, &[Text("a")]));
            assert_eq!(reply.text, "error 1210");
        }
        assert_eq!(client.reset_statement(id).text, "ok 0");
        assert_eq!(client.execute(id, &[Text("a")]).text, "1");
    });
}

#[test]
fn an_odd_attribute_hides_no_write() {
    compare("", |stage| {
        let mut client = stage.client_as(Login::app().with(Caps::CLIENT_QUERY_ATTRIBUTES));
        let mut query = client.query_payload("DELETE FROM item WHERE id = 1");
        if client.caps.contains(Caps::CLIENT_QUERY_ATTRIBUTES) {
            // A YEAR, which has a length. Read as two bytes, it would leave a comment.
            query.splice(1..3, *b"\x01\x01\0\x01\x0d\0\x01k\x042# 4");
        }
        assert_eq!(client.command(&query).text, "ok 1");
        client.check("SELECT name FROM item", "two");
    });
}

#[test]
fn types_are_never_added_to_an_execution_that_has_them() {
    compare("", |stage| {
        let mut client = stage.client();
        let id = client.prepare("SELECT n FROM digit WHERE n = ?");
        assert_eq!(client.execute(id, &[Int(1)]).text, "1");
        let mut execute = client.execute_payload(id, &[Int(5)], true, false);
        execute[11] = 2;
        let reply = client.ask(&execute, Expect::BinaryResults);
        assert_eq!(reply.text, stage.by_flavour("error 1835", "5"));
    });
}

#[test]
fn a_user_name_may_be_in_quotes_or_in_another_character_set() {
    let setup = "SET NAMES utf8mb4; CREATE USER 'zoë', 'zoÃ«' IDENTIFIED BY 'pw'";
    compare_with(setup, "[[user]]\nname = 'zoÃ«'\npassword = 'pw'\n", |stage| {
        // These bytes are `zoë` in UTF-8, which is another account.
        let latin1 = Login { collation: 8, ..Login::of("zoë", "pw").schema("") };
        let utf8 = Login { collation: 45, ..Login::of("'zoÃ«'", "pw").schema("") };
        for login in [latin1, utf8] {
            let name = "SELECT HEX(CONVERT(CURRENT_USER() USING latin1))";
            stage.client_as(login).check(name, "7A6FC3AB4025");
        }
    });
}
