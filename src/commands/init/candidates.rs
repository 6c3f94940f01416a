//! The addresses at which a primary's replicas may be. Each host and port is one that it reports.

use std::collections::BTreeSet;
use std::net::IpAddr;

use crate::commands::look::Registered;
use crate::config::server_address;

/// The address of what the server at `reporter` calls `host`, if that is a valid one.
pub fn address(reporter: &str, host: &str, port: &str) -> Option<String> {
    let ip = host.parse::<IpAddr>().ok().map(|ip| ip.to_canonical());
    let is_own = |host: &str| {
        host.eq_ignore_ascii_case("localhost")
            || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    };
    let reporter = reporter.rsplit_once(':')?.0;
    let host = match ip {
        // That is the reporter's own machine, which need not be this one.
        _ if is_own(host) && !is_own(reporter.trim_matches(['[', ']'])) => reporter.to_owned(),
        Some(IpAddr::V6(ip)) => format!("[{ip}]"),
        Some(ip) => ip.to_string(),
        None => host.to_owned(),
    };
    server_address(&format!("{host}:{}", port.parse::<u16>().ok()?))
}

/// The host of a client in the process list, which gives `host:port` for TCP.
pub fn client_host(text: &str) -> &str {
    text.rsplit_once(':').map_or(text, |(host, _)| host).trim_matches(['[', ']'])
}

/// Where the replicas say that they are.
pub fn reported(primary: &str, registered: &[Registered]) -> BTreeSet<String> {
    registered.iter().filter_map(|own| address(primary, &own.host, &own.port)).collect()
}

/// Each host that reads the binary log, with each port. Nothing says which goes with which.
pub fn paired(primary: &str, hosts: &BTreeSet<String>, ports: &[&str]) -> BTreeSet<String> {
    let each = |host| ports.iter().filter_map(move |port| address(primary, host, port));
    hosts.iter().map(String::as_str).flat_map(each).collect()
}
