//! Payloads that take more than one packet, and how much is kept for one client.

use sluice_lab::{Proxy, Sql};

use crate::raw::{Caps, FULL_PACKET, Login, Long, SLUICE, TIGHT, Text, private, through};

#[test]
fn commands_may_fill_a_packet_exactly_or_overflow_it() {
    through("", "", |stage| {
        let mut client = stage.client();
        let query = |text: &str| format!("SELECT LENGTH('{text}') AS n FROM place");
        let overhead = client.query_payload(query("")).len();
        for payload in [FULL_PACKET - 1, FULL_PACKET, FULL_PACKET + 1] {
            let length = payload - overhead;
            client.check(&query(&"x".repeat(length)), &length.to_string());
        }
        let id = client.prepare("SELECT LENGTH(?) FROM place");
        let text = "x".repeat(FULL_PACKET);
        let overhead = client.execute_payload(id, &[Text(&text)], true, false).len() - text.len();
        // Without its types the command is two bytes shorter, until Sluice puts them back.
        let text = &text[overhead..];
        assert_eq!(client.execute(id, &[Text(text)]).text, text.len().to_string());
        assert_eq!(client.execute_untyped(id, &[Text(text)]).text, text.len().to_string());
    });
}

#[test]
fn rows_may_fill_a_packet_exactly_or_overflow_it() {
    through("", "", |stage| {
        for extra in [Caps::empty(), Caps::CLIENT_DEPRECATE_EOF] {
            let mut client = stage.client_as(Login::app().with(extra));
            // A length takes four bytes up to 16 MiB. From there it begins like an EOF packet.
            for length in [FULL_PACKET - 5, FULL_PACKET - 4, FULL_PACKET + 1, 2 * FULL_PACKET - 9] {
                let row = client.run(&format!("SELECT REPEAT('x', {length}) FROM place"));
                assert_eq!(row.len(), length);
            }
            client.check("SELECT 1", "1");
        }
    });
}

#[test]
fn the_servers_limit_is_the_only_limit() {
    through("", "", |stage| {
        let mut client = stage.client();
        let limit: usize = client.run("SELECT @@max_allowed_packet").parse().unwrap();
        let id = client.prepare("SELECT LENGTH(?)");
        let text = "x".repeat(limit + 1);
        let fits = &text[..limit - 100];
        assert_eq!(client.execute(id, &[Text(fits)]).text, fits.len().to_string());
        assert_eq!(client.execute(id, &[Text(&text)]).text, "error 1153");
        client.await_close();
        stage.client().check("SELECT 1", "1");
    });
}

const MIB: usize = 1 << 20;

#[test]
fn a_command_must_be_shorter_than_the_limit() {
    private(0, &["--max-allowed-packet=1M"], "", |stage| {
        let proxy = Proxy::start(SLUICE, stage.cluster, "");
        let query = |size: usize| format!("DO '{}'", "x".repeat(size - 6));
        let mut client = Login::app().connect(proxy.port());
        client.check(&query(MIB - 1), "ok 0");
        client.check(&query(MIB), "error 1153");
        client.await_close();
        // The server hangs up with bytes unread, which may cost the client its error.
        assert!(stage.client().query(&query(MIB)).failed());
    });
}

#[test]
fn texts_and_long_data_are_kept_up_to_256_mib_each_for_a_client() {
    private(0, &["--max-allowed-packet=16M"], "", |stage| {
        let proxy = Proxy::start(SLUICE, stage.cluster, TIGHT);
        let (mut client, filler) = (Login::app().connect(proxy.port()), "x".repeat(15 * MIB));

        let ids: Vec<_> = (0..19).map(|_| client.prepare("SELECT LENGTH(?)")).collect();
        ids[..18].iter().for_each(|&id| client.send_long_data(id, 0, &filler));
        assert_eq!(client.execute(ids[17], &[Long]).text, "error 1105");
        // An execution, a reset and a close each make room for one more.
        assert_eq!(client.execute(ids[0], &[Long]).text, filler.len().to_string());
        client.reset_statement(ids[1]);
        client.close(ids[2]);
        for id in [ids[0], ids[1], ids[18]] {
            client.send_long_data(id, 0, &filler);
        }
        assert_eq!(client.execute(ids[18], &[Long]).text, filler.len().to_string());

        let text = |n: usize| format!("SELECT {n} /* {filler} */");
        let ids: Vec<_> = (0..17).map(|n| client.prepare(&text(n))).collect();
        assert_eq!(client.try_prepare(&text(17)).text, "error 1461");
        client.close(ids[1]);
        client.prepare(&text(17));
        assert_eq!(client.execute(ids[0], &[]).text, "0");
        // Each server connection has kept one of them at most.
        let status = "SHOW GLOBAL STATUS LIKE 'Prepared_stmt_count'";
        let kept = stage.cluster.primary().root().rows::<(String, u32)>(status)[0].1;
        assert!(kept <= 4, "{kept} statements are prepared");
    });
}
