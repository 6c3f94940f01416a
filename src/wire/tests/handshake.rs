use super::*;
use crate::wire::handshake::{self, Credentials, Greeting};
use crate::wire::user_name;

/// As a peer that has MariaDB's capabilities sends them.
const BASIC: Capabilities = handshake::BASIC.difference(Capabilities::CLIENT_LONG_PASSWORD);

const GREETING: &[u8] = b"\x0a8.4.2\0\x2a\0\0\0abcdefgh\0\xfe\xff\xff\x02\0\xff\xdf\x15\
    \0\0\0\0\0\0\x1d\0\0\0ijklmnopqrst\0caching_sha2_password\0";

fn credentials() -> Credentials {
    Credentials {
        capabilities: BASIC | Capabilities::CLIENT_CONNECT_WITH_DB,
        mariadb_capabilities: handshake::RELAYED_MARIADB,
        collation: 45,
        user: b"app".into(),
        proof: vec![0, 1, 0, 2],
        schema: b"shop".into(),
        plugin: b"mysql_native_password".into(),
    }
}

fn parses_back(credentials: &Credentials) -> bool {
    Credentials::parse(&credentials.payload(), Capabilities::all()).as_ref() == Ok(credentials)
}

#[test]
fn a_greeting_round_trips() {
    let greeting = Greeting {
        version: "8.4.2".into(),
        connection_id: 42,
        nonce: NONCE,
        capabilities: Capabilities::from_bits_retain(0xdfff_fffe),
        mariadb_capabilities: 0x1d,
        collation: 255,
        status: 2,
        plugin: b"caching_sha2_password".into(),
    };
    assert_eq!(greeting.payload(), GREETING);
    assert_eq!(Greeting::parse(&GREETING[..GREETING.len() - 1]).as_ref(), Ok(&greeting));
    assert_eq!(Greeting::parse(GREETING), Ok(greeting));
}

#[test]
fn a_greeting_cut_before_its_plugin_or_of_another_protocol_is_refused() {
    let plugin_at = GREETING.len() - "caching_sha2_password\0".len();
    for cut in 0..GREETING.len() {
        assert_eq!(Greeting::parse(&GREETING[..cut]).is_ok(), cut >= plugin_at, "{cut}");
    }
    assert_eq!(Greeting::parse(&[&[9], &GREETING[1..]].concat()), Err(Malformed));
}

#[test]
fn credentials_round_trip() {
    assert!(parses_back(&credentials()));
    assert!(parses_back(&Credentials { proof: vec![7; 300], ..credentials() }));
    assert!(parses_back(&Credentials { capabilities: BASIC, schema: vec![], ..credentials() }));
    let capabilities = CLASSIC | Capabilities::CLIENT_SECURE_CONNECTION;
    let (schema, plugin) = (vec![], vec![]);
    assert!(parses_back(&Credentials { capabilities, schema, plugin, ..credentials() }));
}

#[test]
fn a_long_proof_has_one_byte_for_its_length_unless_more_were_agreed() {
    let capabilities =
        credentials().capabilities - Capabilities::CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA;
    assert!(parses_back(&Credentials { capabilities, proof: vec![7; 255], ..credentials() }));
}

#[test]
fn credentials_cut_before_the_end_of_the_proof_are_refused() {
    let payload = credentials().payload();
    let schema_at = payload.len() - "shop\0mysql_native_password\0".len();
    for cut in 0..payload.len() {
        let parsed = Credentials::parse(&payload[..cut], Capabilities::all());
        assert_eq!(parsed.is_ok(), cut >= schema_at, "{cut}");
    }
}

#[test]
fn a_client_gets_only_what_was_offered_and_must_speak_protocol_41() {
    let offered = handshake::offered(Capabilities::all() - Capabilities::CLIENT_QUERY_ATTRIBUTES);
    let parse = |capabilities| {
        let payload = Credentials { capabilities, ..credentials() }.payload();
        Credentials::parse(&payload, offered).map(|parsed| parsed.capabilities)
    };
    let refused = Capabilities::CLIENT_COMPRESS | Capabilities::CLIENT_QUERY_ATTRIBUTES;
    assert_eq!(parse(BASIC | NO_EOF | refused), Ok(BASIC | NO_EOF));
    assert_eq!(parse(BASIC - CLASSIC), Err(Malformed));
}

#[test]
fn a_request_for_tls_holds_no_credentials() {
    let capabilities = BASIC | Capabilities::CLIENT_SSL;
    let request = Credentials { capabilities, ..credentials() }.ssl_request();
    assert_eq!(request[8..], [&[45][..], &[0; 19], &[13, 0, 0, 0]].concat());
    assert!(handshake::asks_for_tls(&request));
    assert!(!handshake::asks_for_tls(&credentials().payload()) && !handshake::asks_for_tls(&[]));
}

#[test]
fn a_change_of_user_may_leave_out_the_collation_and_the_plugin() {
    let body = b"app\0\x04\0\x01\0\x02shop\0\x2d\0mysql_native_password\0";
    let agreed = (credentials().capabilities, credentials().mariadb_capabilities);
    let parse = |body| Credentials::parse_change_user(body, agreed, 8);
    assert!(parse(body) == Ok(credentials()));
    assert!(
        parse(&body[..14]) == Ok(Credentials { collation: 8, plugin: vec![], ..credentials() })
    );
    assert!((0..9).all(|cut| parse(&body[..cut]).is_err()));
}

#[test]
fn the_filler_of_a_mysql_peer_holds_no_capabilities() {
    let sent = Credentials { capabilities: handshake::BASIC, ..credentials() }.payload();
    assert_eq!(Credentials::parse(&sent, BASIC).map(|own| own.mariadb_capabilities), Ok(0));
    let mut greeting = Greeting::parse(GREETING).unwrap();
    greeting.capabilities |= Capabilities::CLIENT_LONG_PASSWORD;
    assert_eq!(Greeting::parse(&greeting.payload()).unwrap().mariadb_capabilities, 0);
}

#[test]
fn a_client_without_plugins_names_none_when_it_changes_user() {
    let agreed = (BASIC - Capabilities::CLIENT_PLUGIN_AUTH, 0);
    let parsed = Credentials::parse_change_user(b"app\0\0\0\x2d\0\x04\x01k\x01v", agreed, 8);
    assert_eq!(parsed.map(|own| own.plugin), Ok(vec![]));
}

#[test]
fn a_name_is_in_the_character_set_of_the_handshake() {
    for (name, collation, sent) in [
        ("zoë", 8, &b"zo\xeb"[..]),
        ("zoë", 255, b"zo\xc3\xab"),
        ("я", 51, b"\xff"),
        ("表", 13, b"\x95\\"),
    ] {
        assert_eq!(user_name::encode(name, collation).unwrap(), sent);
        assert_eq!(user_name::decode(sent, collation), name);
    }
    assert_eq!(user_name::encode("я", 8), None);
    assert_eq!([b"'app'", &b"'"[..]].map(|sent| user_name::decode(sent, 45)), ["app", "'"]);
}
