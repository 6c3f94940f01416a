//! Addresses of servers and listeners.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use super::document::Value;
use super::error::Result;

const MYSQL_PORT: u16 = 3306;

/// A server's address as `host:port`, in one spelling.
pub(super) fn server(value: &Value) -> Result<String> {
    let wanted = r#"a host and port, such as "db1:3306", "10.0.0.5" or "[::1]:3306""#;
    let text = value.trimmed(wanted)?;
    if text.contains(['@', '/']) {
        return Err(value.expected(format!("{wanted}, not a URL, a login or a socket's path")));
    } else if !text.is_ascii() {
        return Err(value.expected("an address in ASCII; give other host names in their xn-- form"));
    }
    server_address(text).ok_or_else(|| value.expected(wanted))
}

/// `None` if it is no address that the file could hold.
pub fn server_address(text: &str) -> Option<String> {
    match socket_address(text, MYSQL_PORT) {
        Some(address) => (address.port() != 0).then(|| address.to_string()),
        None => named_host(text, MYSQL_PORT).map(|(host, port)| format!("{host}:{port}")),
    }
}

pub(super) fn listener(value: &Value, default_port: u16) -> Result<SocketAddr> {
    let wanted = format!(
        r#"an IP address and port, such as "127.0.0.1:{default_port}" or "0.0.0.0:{default_port}""#
    );
    let text = value.trimmed(&wanted)?;
    let address = numeric(text, default_port).filter(|address| address.port() != 0);
    address.ok_or_else(|| value.expected(wanted))
}

/// Whether two addresses in this module's spelling are plainly one endpoint.
pub(super) fn same(a: &str, b: &str) -> bool {
    a == b || numeric(a, MYSQL_PORT).is_some_and(|a| Some(a) == numeric(b, MYSQL_PORT))
}

/// An address that needs no resolver.
fn numeric(text: &str, default_port: u16) -> Option<SocketAddr> {
    socket_address(text, default_port).or_else(|| {
        let (host, port) = named_host(text, default_port)?;
        (host == "localhost").then_some((Ipv4Addr::LOCALHOST, port).into())
    })
}

fn socket_address(text: &str, default_port: u16) -> Option<SocketAddr> {
    if let Ok(address) = text.parse() {
        return Some(address);
    }
    let ip: IpAddr = match text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(inner) => inner.parse::<Ipv6Addr>().ok()?.into(),
        None => text.parse().ok()?,
    };
    Some((ip, default_port).into())
}

fn named_host(text: &str, default_port: u16) -> Option<(String, u16)> {
    let (host, port) = match text.split_once(':') {
        Some((host, port)) => (host, port.parse().ok().filter(|&port| port != 0)?),
        None => (text, default_port),
    };
    let is_label = |label: &str| {
        !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    // Digits and dots alone are a mistyped IP address, or a port without a host.
    let is_name = host.strip_suffix('.').unwrap_or(host).split('.').all(is_label)
        && host.contains(|c: char| c.is_ascii_alphabetic());
    is_name.then(|| (host.to_ascii_lowercase(), port))
}
