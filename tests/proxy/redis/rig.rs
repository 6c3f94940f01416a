//! A Redis port, and a client that shows each reply as it was sent.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use sluice_lab::{Cluster, PATIENCE, Port, SCHEMA, wait_for};

use crate::filter::rig::Rig;

pub const PASSWORD: &str = "password = 'sesame'\n";
pub const NO_PASSWORD: &str = "password = ''\n";

pub fn section(ip: &str, port: &Port, more: &str) -> String {
    format!("[redis]\nlisten = '{ip}:{}'\n{more}", port.number())
}

/// [`Rig::start_with`], and a client of a port that has no password.
pub fn start<'a>(cluster: &'a Cluster, names: &str, config: &str) -> (Rig<'a>, Redis, Port) {
    let port = Port::free();
    let rig = Rig::start_with(
        cluster,
        names,
        &format!("{config}\n{}", section("127.0.0.1", &port, NO_PASSWORD)),
    );
    (rig, Redis::connect(&port), port)
}

pub fn encoded<W: AsRef<[u8]>>(words: impl IntoIterator<Item = W>) -> Vec<u8> {
    let words = Vec::from_iter(words);
    let mut bytes = format!("*{}\r\n", words.len()).into_bytes();
    for word in words.iter().map(AsRef::as_ref) {
        bytes.extend([format!("${}\r\n", word.len()).as_bytes(), word, b"\r\n"].concat());
    }
    bytes
}

pub struct Redis(BufReader<TcpStream>);

impl Redis {
    pub fn connect(port: &Port) -> Self {
        let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port.number())).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_write_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(socket))
    }

    pub fn send(&mut self, bytes: &[u8]) {
        self.0.get_mut().write_all(bytes).unwrap();
    }

    /// Its lines, with spaces between. No string in it may have several.
    pub fn reply(&mut self) -> String {
        let (mut lines, mut missing) = (Vec::new(), 1);
        while missing > 0 {
            let mut line = String::new();
            assert_ne!(self.0.read_line(&mut line).unwrap(), 0, "closed after {lines:?}");
            let (kind, rest) = line.trim_end().split_at(1);
            missing = match (kind, rest.parse::<usize>()) {
                ("*", Ok(count)) => missing - 1 + count,
                ("%", Ok(count)) => missing - 1 + 2 * count,
                ("$", Ok(_)) => missing,
                _ => missing - 1,
            };
            lines.push(line.trim_end().to_owned());
        }
        lines.join(" ")
    }

    pub fn ask(&mut self, command: &str) -> String {
        self.send(&encoded(command.split(' ')));
        self.reply()
    }

    #[track_caller]
    pub fn assert_error(&mut self, command: &str, start: &str) {
        let reply = self.ask(command);
        assert!(reply.starts_with(&format!("-{start}")), "{command} => {reply}");
    }

    /// All that comes until the connection closes.
    pub fn rest(&mut self) -> String {
        let mut text = String::new();
        self.0.read_to_string(&mut text).unwrap();
        text
    }

    /// Asks the filter of `table`'s column `k`.
    #[track_caller]
    pub fn exists(&mut self, table: &str, key: impl AsRef<[u8]>) -> bool {
        self.send(&exists(table, key));
        match &*self.reply() {
            ":0" => false,
            ":1" => true,
            other => panic!("{other}"),
        }
    }

    #[track_caller]
    pub fn await_absent(&mut self, table: &str, key: impl AsRef<[u8]>) {
        let key = key.as_ref();
        wait_for(&format!("a 0 for {} in {table}", key.escape_ascii()), || {
            !self.exists(table, key)
        });
    }
}

pub fn exists(table: &str, key: impl AsRef<[u8]>) -> Vec<u8> {
    encoded([b"BF.EXISTS", format!("{SCHEMA}.{table}.k").as_bytes(), key.as_ref()])
}
