//! Passwords, reloads, limits and stopping. None of these needs a server.

use std::net::{Ipv4Addr, TcpStream};
use std::time::Instant;

use sluice_lab::{Port, Proxy, Signal, wait_for};

use super::rig::{NO_PASSWORD, PASSWORD, Redis, encoded, section};
use crate::admin::rig::without_servers;
use crate::filter::rig::filters;
use crate::support::{SLUICE, await_logged, logged};

struct Lone {
    proxy: Proxy,
    port: Port,
    servers: [Port; 2],
}

impl Lone {
    fn start(settings: &str, ip: &str, more: &str) -> Self {
        let (port, servers) = (Port::free(), [Port::free(), Port::free()]);
        let own = Port::free();
        let config = format!(
            "listen = '127.0.0.1:{}'\n{settings}\n{}{}{}",
            own.number(),
            without_servers(&servers),
            filters("t"),
            section(ip, &port, more)
        );
        let proxy = Proxy::launch_on(own, SLUICE, &config, "trace");
        await_logged(&proxy, &["the Redis port is open"]);
        Self { proxy, port, servers }
    }

    fn connect(&self) -> Redis {
        Redis::connect(&self.port)
    }

    #[track_caller]
    fn reload(&self, sections: &str) {
        assert!(self.proxy.reload(&(without_servers(&self.servers) + sections)));
    }
}

#[test]
fn a_reload_changes_the_password_and_the_filters_and_no_secret_is_logged() {
    let lone = Lone::start("", "127.0.0.1", PASSWORD);
    let [mut old, mut new] = [lone.connect(), lone.connect()];
    old.assert_error("BF.EXISTS shop.t.k private-key", "NOAUTH");
    assert_eq!(old.ask("AUTH sesame"), "+OK");
    assert!(old.exists("t", "private-key"));
    old.assert_error("BF.EXISTS shop.u.k private-key", "ERR not found");

    lone.reload(&(filters("u") + &section("127.0.0.1", &lone.port, "password = 'barley'")));
    new.assert_error("AUTH sesame", "WRONGPASS");
    assert_eq!(new.ask("AUTH barley"), "+OK");
    assert!(old.exists("u", "private-key"));
    old.assert_error("BF.EXISTS shop.t.k private-key", "ERR not found");
    new.send(b"AUTH 'barley'\r\n");
    assert!(new.rest().starts_with("-ERR Protocol error"));
    for text in ["sesame", "barley", "private-key", "only a restart"] {
        assert_eq!(logged(&lone.proxy, &[text]), [""; 0]);
    }
}

#[test]
fn a_reload_never_leaves_the_port_open_to_other_machines() {
    let lone = Lone::start("", "0.0.0.0", PASSWORD);
    for sections in [section("127.0.0.1", &lone.port, NO_PASSWORD), String::new()] {
        let mut old = lone.connect();
        assert_eq!(old.ask("AUTH sesame"), "+OK");
        lone.reload(&sections);
        for mut client in [old, lone.connect()] {
            client.assert_error("PING", "ERR this port is closed");
            assert_eq!(client.rest(), "");
        }
        lone.reload(&section("0.0.0.0", &lone.port, PASSWORD));
    }
    assert_eq!(logged(&lone.proxy, &["only a restart changes redis.listen"]).len(), 2);
    assert_eq!(logged(&lone.proxy, &["the Redis port refuses all clients"]).len(), 2);
}

#[test]
fn nothing_listens_unless_it_was_configured_at_the_start() {
    let (port, servers) = (Port::free(), [Port::free(), Port::free()]);
    let proxy = Proxy::launch(SLUICE, &without_servers(&servers));
    await_logged(&proxy, &["listening"]);
    assert!(proxy.reload(&(without_servers(&servers) + &section("127.0.0.1", &port, NO_PASSWORD))));
    await_logged(&proxy, &["only a restart changes redis.listen"]);
    assert!(TcpStream::connect((Ipv4Addr::LOCALHOST, port.number())).is_err());
}

#[test]
fn clients_past_a_limit_are_told_why_and_a_browser_is_told_nothing() {
    let lone = Lone::start("max_clients = 2", "127.0.0.1", NO_PASSWORD);
    let [mut greedy, mut browser] = [lone.connect(), lone.connect()];
    assert!(lone.connect().rest().starts_with("-ERR max number of clients reached"));

    greedy.send(&encoded(["ECHO", &"x".repeat(16 << 20)]));
    assert!(greedy.rest().starts_with("-ERR Protocol error: a command may have 16 MiB"));
    browser.send(b"POST / HTTP/1.1\r\nHost: localhost\r\n\r\nBF.EXISTS shop.t.k 1\r\n");
    assert_eq!(browser.rest(), "");
    drop((greedy, browser));
    wait_for("a free place", || lone.connect().ask("PING") == "+PONG");
}

#[test]
fn sigterm_ends_clients_whatever_they_are_doing() {
    let mut lone = Lone::start("threads = 2", "127.0.0.1", NO_PASSWORD);
    let [mut idle, mut queuing, mut midway, mut deaf] = [(); 4].map(|()| lone.connect());
    assert_eq!(queuing.ask("MULTI"), "+OK");
    midway.send(b"PING\r\n*1\r\n");
    assert_eq!(midway.reply(), "+PONG");
    deaf.send(&encoded(["ECHO", &"x".repeat(15 << 20)]));
    let signalled = Instant::now();
    lone.proxy.signal(Signal::TERM);
    assert_eq!(lone.proxy.await_exit().code(), Some(0));
    assert!(signalled.elapsed().as_secs() < 10);
    assert_eq!([idle.rest(), queuing.rest(), midway.rest()], [""; 3]);
    assert_eq!(logged(&lone.proxy, &["cut off"]), [""; 0]);
}

#[test]
fn wrong_passwords_are_throttled_also_when_pipelined() {
    let lone = Lone::start("", "127.0.0.1", PASSWORD);
    let (mut client, started) = (lone.connect(), std::time::Instant::now());
    client.send(("AUTH wrong\r\n".repeat(20) + "AUTH sesame\r\nQUIT\r\n").as_bytes());
    let replies = client.rest();
    assert_eq!((replies.matches("WRONGPASS").count(), replies.matches("+OK").count()), (20, 2));
    assert!(started.elapsed().as_millis() >= 1000, "10 of the failures take 100 ms each");
}
