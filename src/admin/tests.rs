use hyper::header::{HeaderMap, HeaderName};

use super::access::{Guard, Need, Refusal, is_loopback};
use super::client::reachable;
use crate::config::Secret;

const RIGHT: &str = "authorization: Bearer sesame";

fn check(is_loopback: bool, has_token: bool, need: Need, lines: &[&str]) -> Option<Refusal> {
    let pair = |line: &&str| {
        let (name, value) = line.split_once(": ").unwrap();
        (name.parse::<HeaderName>().unwrap(), value.parse().unwrap())
    };
    let (headers, token): (HeaderMap, _) =
        (lines.iter().map(pair).collect(), Secret::new("sesame"));
    Guard { is_loopback, token: has_token.then_some(&token) }.check(need, &headers).err()
}

#[test]
fn what_needs_the_token() {
    use Refusal::{Exposed, ReadOnly, TokenMissing};
    for (is_loopback, has_token, metrics, read, change) in [
        (true, false, None, None, Some(ReadOnly)),
        (true, true, None, Some(TokenMissing), Some(TokenMissing)),
        (false, false, Some(Exposed), Some(Exposed), Some(Exposed)),
        (false, true, Some(TokenMissing), Some(TokenMissing), Some(TokenMissing)),
    ] {
        for (need, refusal) in [
            (Need::Health, None),
            (Need::Metrics, metrics),
            (Need::Page, read),
            (Need::Read, read),
            (Need::Change, change),
        ] {
            assert_eq!(check(is_loopback, has_token, need, &["host: localhost"]), refusal);
            let with_token = check(is_loopback, has_token, need, &["host: localhost", RIGHT]);
            assert_eq!(with_token, refusal.filter(|_| !has_token));
        }
    }
}

#[test]
fn only_the_whole_token_will_do() {
    let given = |value| check(true, true, Need::Change, &[&format!("authorization: {value}")]);
    assert_eq!(given("bearer  sesame"), None);
    for wrong in ["Bearer ", "Bearer sesam", "Bearer sesame2", "Bearer SESAME"] {
        assert_eq!(given(wrong), Some(Refusal::TokenWrong), "{wrong}");
    }
    for other in ["", "sesame", "Basic sesame", "Bearersesame"] {
        assert_eq!(given(other), Some(Refusal::TokenMissing), "{other}");
    }
}

#[test]
fn without_the_token_the_host_must_be_loopback() {
    let named = |host| check(true, false, Need::Read, &[&format!("host: {host}")]);
    for host in ["localhost", "LOCALHOST:80", "127.0.0.1:6034", "127.1.2.3", "[::1]:6034"] {
        assert_eq!(named(host), None, "{host}");
    }
    for host in ["a.test", "localhost.a.test", "127.0.0.1.a.test:6034", "0.0.0.0", "", "[::1"] {
        assert_eq!(named(host), Some(Refusal::OtherHost), "{host}");
    }
    assert_eq!(check(true, true, Need::Read, &["host: a.test"]), Some(Refusal::TokenMissing));
    assert_eq!(check(true, true, Need::Read, &["host: a.test", RIGHT]), None);
}

#[test]
fn another_origin_gets_only_the_shell_even_with_the_token() {
    let sent = |need, line| check(true, true, need, &["host: localhost:6034", RIGHT, line]);
    for line in [
        "origin: http://a.test",
        "origin: http://localhost:8000",
        "origin: null",
        "sec-fetch-site: cross-site",
        "sec-fetch-site: same-site",
    ] {
        for need in [Need::Health, Need::Read, Need::Change] {
            assert_eq!(sent(need, line), Some(Refusal::OtherOrigin), "{line}");
        }
        assert_eq!(sent(Need::Page, line), None);
    }
    for line in
        ["origin: http://localhost:6034", "sec-fetch-site: same-origin", "sec-fetch-site: none"]
    {
        assert_eq!(sent(Need::Change, line), None, "{line}");
    }
}

#[test]
fn addresses() {
    for (listen, is_local, reached) in [
        ("0.0.0.0:1", false, "127.0.0.1:1"),
        ("[::]:1", false, "[::1]:1"),
        ("192.0.2.1:1", false, "192.0.2.1:1"),
        ("[::ffff:127.0.0.1]:1", true, "[::ffff:127.0.0.1]:1"),
    ] {
        let listen = listen.parse().unwrap();
        assert_eq!(reachable(listen).to_string(), reached);
        assert_eq!(is_loopback(listen.ip()), is_local);
    }
}
