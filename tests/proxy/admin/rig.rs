//! An admin port, a plain HTTP client for it, and the commands.

use std::fs;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::process::Command;
use std::time::Duration;

use serde_json::Value;
use sluice_lab::{Lab, Port, Proxy, wait_for};

use crate::support::{PATIENT, SLUICE};

pub const TOKEN: &str = "token = 'sesame'\n";
pub const BEARER: &str = "Authorization: Bearer sesame";

pub struct Admin(Port);

pub struct Reply {
    pub status: u16,
    /// In lower case.
    pub head: String,
    pub body: String,
}

impl Admin {
    pub fn new() -> Self {
        Self(Port::free())
    }

    pub fn port(&self) -> u16 {
        self.0.number()
    }

    pub fn section(&self, ip: &str, more: &str) -> String {
        format!("[admin]\nlisten = '{ip}:{}'\n{more}", self.port())
    }

    pub fn connect(&self) -> TcpStream {
        let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port())).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        socket
    }

    /// A status of 0 means that the connection was closed without a reply.
    pub fn send(&self, bytes: &[u8]) -> Reply {
        let (mut socket, mut reply) = (self.connect(), Vec::new());
        // A request that is refused early may be cut off.
        let _ = socket.write_all(bytes);
        let _ = socket.read_to_end(&mut reply);
        let reply = String::from_utf8(reply).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap_or_default();
        let status = head.split(' ').nth(1).map_or(0, |code| code.parse().unwrap());
        Reply { status, head: head.to_lowercase(), body: body.to_owned() }
    }

    /// `request` is such as `GET /`.
    pub fn ask(&self, request: &str, headers: &[&str]) -> Reply {
        let mut text = format!("{request} HTTP/1.1\r\n");
        if !headers.iter().any(|line| line.starts_with("Host:")) {
            text += &format!("Host: 127.0.0.1:{}\r\n", self.port());
        }
        text.extend(headers.iter().map(|line| format!("{line}\r\n")));
        self.send((text + "\r\n").as_bytes())
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> String {
        let reply = self.ask(&format!("GET {path}"), &[BEARER]);
        assert_eq!(reply.status, 200, "{}", reply.body);
        reply.body
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        serde_json::from_str(&self.get("/api/status")).unwrap()
    }

    #[track_caller]
    pub fn await_status(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut status = Value::Null;
        wait_for(what, || {
            status = self.status();
            holds(&status)
        });
        status
    }
}

/// The shared cluster, behind a Sluice whose admin port is on loopback and has the token.
pub fn lab(setup: &str, config: &str) -> (Lab, Admin) {
    let admin = Admin::new();
    let config = format!("{config}\n{PATIENT}{}", admin.section("127.0.0.1", TOKEN));
    (crate::support::lab(setup, &config), admin)
}

/// A Sluice whose servers are on ports where nothing listens.
pub struct Lone {
    pub proxy: Proxy,
    pub admin: Admin,
    _servers: [Port; 2],
}

pub fn lone(ip: &str, more: &str) -> Lone {
    let (admin, servers) = (Admin::new(), [Port::free(), Port::free()]);
    let config = without_servers(&servers) + &admin.section(ip, more);
    let proxy = Proxy::launch(SLUICE, &config);
    crate::support::await_logged(&proxy, &["the admin port is open"]);
    Lone { proxy, admin, _servers: servers }
}

pub fn without_servers([primary, replica]: &[Port; 2]) -> String {
    format!(
        "primary.address = '127.0.0.1:{}'\n\
         replica = [{{ name = 'replica1', address = '127.0.0.1:{}' }}]\n\
         monitor = {{ user = 'sluice', password = 'monitor-secret' }}\n\
         user = [{{ name = 'app', password = 'app-secret' }}]\n",
        primary.number(),
        replica.number()
    )
}

/// Changes the file, and does not reload it.
#[track_caller]
pub fn edit(proxy: &Proxy, from: &str, to: &str) {
    let text = fs::read_to_string(proxy.config_path()).unwrap();
    assert!(text.contains(from), "{text}");
    fs::write(proxy.config_path(), text.replace(from, to)).unwrap();
}

pub fn command(proxy: &Proxy, words: &str) -> Command {
    let mut command = Command::new(SLUICE);
    command.args(words.split(' ')).arg("--config").arg(proxy.config_path());
    command
}

/// All that the command printed. It must exit with `code`.
#[track_caller]
pub fn run(proxy: &Proxy, words: &str, code: i32) -> String {
    let output = command(proxy, words).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(code), "{text}");
    text
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
