//! Who may ask for what.

use std::net::IpAddr;

use hyper::header::{AUTHORIZATION, HOST, HeaderMap, ORIGIN};
use hyper::http::uri::Authority;

use crate::config::Secret;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Health,
    /// The shell holds no data, so another site may link to it.
    Page,
    /// Counters without statements. On loopback a scraper needs no token for them.
    Metrics,
    Read,
    Change,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the admin port does not answer web pages of other origins")]
    OtherOrigin,
    #[error("this needs the [admin] token, sent as Authorization: Bearer TOKEN")]
    TokenMissing,
    #[error("that is not the [admin] token in force")]
    TokenWrong,
    #[error("a change needs a token: {ADD_TOKEN}")]
    ReadOnly,
    #[error(
        "the admin port is not on loopback and has no token, so it answers only the health \
         checks: {ADD_TOKEN}"
    )]
    Exposed,
    #[error(
        "without a token, the admin port answers only as localhost or a loopback address. To use \
         another name, {ADD_TOKEN}"
    )]
    OtherHost,
}

const ADD_TOKEN: &str =
    r#"add token = "a long random string" under [admin], then run sluice reload or send SIGHUP"#;

pub struct Guard<'a> {
    pub is_loopback: bool,
    pub token: Option<&'a Secret>,
}

impl Guard<'_> {
    pub fn check(&self, need: Need, headers: &HeaderMap) -> Result<(), Refusal> {
        if need != Need::Page && is_from_other_origin(headers) {
            return Err(Refusal::OtherOrigin);
        }
        let without_token = match need {
            Need::Health => return Ok(()),
            _ if !self.is_loopback => Refusal::Exposed,
            // A site can point its own name at 127.0.0.1, and is then of the same origin.
            _ if !names_loopback(headers) => Refusal::OtherHost,
            Need::Change => Refusal::ReadOnly,
            Need::Metrics => return Ok(()),
            Need::Page | Need::Read if self.token.is_none() => return Ok(()),
            Need::Page | Need::Read => Refusal::TokenMissing,
        };
        match (self.token, bearer(headers)) {
            (None, _) => Err(without_token),
            (Some(_), None) => Err(Refusal::TokenMissing),
            (Some(token), Some(given)) if token.matches(given) => Ok(()),
            (Some(_), Some(_)) => Err(Refusal::TokenWrong),
        }
    }
}

pub fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.as_bytes().split_at_checked(7)?;
    scheme.eq_ignore_ascii_case(b"bearer ").then(|| token.trim_ascii())
}

fn is_from_other_origin(headers: &HeaderMap) -> bool {
    let is_own = |origin: &[u8]| {
        let host = origin.strip_prefix(b"http://").or(origin.strip_prefix(b"https://"));
        host.zip(headers.get(HOST)).is_some_and(|(a, b)| a.eq_ignore_ascii_case(b.as_bytes()))
    };
    headers.get_all(ORIGIN).iter().any(|origin| !is_own(origin.as_bytes()))
        || (headers.get_all("sec-fetch-site").iter())
            .any(|site| site != "same-origin" && site != "none")
}

/// Any port will do, for the sake of tunnels. So will no `Host` at all, which no browser sends.
fn names_loopback(headers: &HeaderMap) -> bool {
    headers.get_all(HOST).iter().all(|value| {
        Authority::try_from(value.as_bytes()).is_ok_and(|authority| {
            let host = authority.host().trim_matches(['[', ']']);
            host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(is_loopback)
        })
    })
}

pub fn is_loopback(ip: IpAddr) -> bool {
    ip.to_canonical().is_loopback()
}
