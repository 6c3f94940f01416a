//! Both legs of a login. The first option picks the packet, and the second varies the setting.

use memchr::memmem;

use crate::fuzzing::{Target, input};
use crate::wire::auth::{Plugin, Prover};
use crate::wire::handshake::{self, BASIC, Credentials, Greeting, Nonce, RELAYED_MARIADB};
use crate::wire::{Capabilities, ServerError, code, user_name};

pub const HANDSHAKE: Target = Target {
    check,
    samples,
    words: b"mysql_native_password\0 caching_sha2_password\0 sha256_password\0 \x01\x03 \x01\x04 \xfe ' #",
};

const NONCE: Nonce = *b"abcdefghijklmnopqrst";
const PASSWORD: &[u8] = b"never to be seen";

fn check([packet, setting]: [u8; 2], pieces: &[&[u8]]) -> bool {
    // The capabilities that change the layout, in every combination.
    let optional = [
        Capabilities::CLIENT_PLUGIN_AUTH,
        Capabilities::CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA,
        Capabilities::CLIENT_LONG_PASSWORD,
    ];
    let lacking = (0..3).filter(|bit| setting >> bit & 1 != 0).map(|bit| optional[bit]).collect();
    let offered = handshake::offered(Capabilities::all() - lacking);
    match packet % 5 {
        0 => greeting(pieces[0]),
        1 => credentials(pieces[0], offered),
        2 => Credentials::parse_change_user(pieces[0], (offered, 0), 45).is_ok_and(|own| {
            assert!(own.plugin.is_empty() || offered.contains(Capabilities::CLIENT_PLUGIN_AUTH));
            admission(&own);
            true
        }),
        3 => ServerError::parse(pieces[0]).is_ok_and(|error| {
            assert_eq!(ServerError::parse(&error.payload()), Ok(error));
            true
        }),
        _ => challenges(pieces, setting),
    }
}

fn greeting(payload: &[u8]) -> bool {
    let Ok(greeting) = Greeting::parse(payload) else { return false };
    assert_eq!(Greeting::parse(&greeting.payload()), Ok(greeting));
    true
}

fn credentials(payload: &[u8], offered: Capabilities) -> bool {
    let Ok(own) = Credentials::parse(payload, offered) else { return false };
    assert!(offered.contains(own.capabilities) && own.mariadb_capabilities & !RELAYED_MARIADB == 0);
    let wants_tls = own.capabilities.contains(Capabilities::CLIENT_SSL);
    assert_eq!(handshake::asks_for_tls(payload), wants_tls);
    assert!(!handshake::insists_on_compression(&own.payload()));
    assert!(Credentials::parse(&own.payload(), offered).as_ref() == Ok(&own));
    admission(&own);
    true
}

/// Only the right proof passes, and a name that is understood reaches the server as the same.
fn admission(Credentials { plugin, proof, user, collation, .. }: &Credentials) {
    let plugin = Plugin::named(plugin).unwrap_or(Plugin::Native);
    assert_eq!(plugin.verify(&NONCE, PASSWORD, proof), *proof == plugin.proof(&NONCE, PASSWORD));
    let name = user_name::decode(user, *collation);
    let passed_on = user_name::encode(&name, *collation);
    if let Some(passed_on) = passed_on.filter(|own| !own.starts_with(b"'")) {
        assert_eq!(user_name::decode(&passed_on, *collation), name);
    }
}

/// Whatever a server asks, the password is not sent in the clear without TLS.
fn challenges(challenges: &[&[u8]], setting: u8) -> bool {
    let plugin = if setting & 1 == 0 { Plugin::CachingSha2 } else { Plugin::Native };
    let encrypted = setting & 2 != 0;
    let password = if setting & 4 == 0 { PASSWORD } else { b"" };
    let mut prover = Prover { plugin, nonce: NONCE, password, encrypted };
    challenges.iter().all(|challenge| {
        let Ok(answer) = prover.answer(challenge) else { return false };
        assert!(encrypted || memmem::find(&answer.unwrap_or_default(), PASSWORD).is_none());
        true
    })
}

fn samples() -> Vec<Vec<u8>> {
    let mariadb = BASIC - Capabilities::CLIENT_LONG_PASSWORD;
    let greeting = Greeting {
        version: "5.5.5-10.11.19-MariaDB".into(),
        connection_id: 42,
        nonce: NONCE,
        capabilities: mariadb,
        mariadb_capabilities: 0x1d,
        collation: 45,
        status: 2,
        plugin: Plugin::Native.name().into(),
    };
    let credentials = |capabilities, plugin: Plugin, collation| Credentials {
        capabilities,
        mariadb_capabilities: RELAYED_MARIADB,
        collation,
        user: "'zoë'".into(),
        proof: plugin.proof(&NONCE, PASSWORD),
        schema: b"shop".into(),
        plugin: plugin.name().into(),
    };
    // The framing of an RSA key of 2,048 bits, around a modulus that is merely odd.
    let key = format!(
        "\x01-----BEGIN PUBLIC KEY-----\nMIIBIjANBgkqhkiG9w0BAQEFAAOCAQ8AMIIBCgKCAQEA{}wIDAQAB\n-----END PUBLIC KEY-----\n",
        "x".repeat(341)
    );
    let sha256 = [b"\xfesha256_password\0", &NONCE[..], &[0]].concat();
    let with_schema = mariadb | Capabilities::CLIENT_CONNECT_WITH_DB;
    vec![
        input([0, 0], &[greeting.payload()]),
        input([1, 0], &[credentials(BASIC, Plugin::CachingSha2, 255).payload()]),
        input([1, 2], &[credentials(with_schema, Plugin::Native, 8).payload()]),
        input([2, 0], &[b"app\0\x04pass\0\x0d\0mysql_native_password\0\x04\x01k\x01v"]),
        input([3, 0], &[ServerError::new(code::ACCESS_DENIED, "no").payload()]),
        input([4, 0], &[&b"\x01\x04"[..], key.as_bytes()]),
        input([4, 1], &[sha256, key.into()]),
        input([4, 3], &[Plugin::CachingSha2.switch_request(&NONCE), vec![1, 4]]),
        input([4, 0], &[vec![1, 3], Plugin::Native.switch_request(&NONCE)]),
    ]
}
