//! Peers that never stop sending, and how a link ends.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::thread;
use std::time::Duration;

use tokio::net::TcpStream;

use super::channel::MOST_DRAINED;
use super::*;
use crate::config::{Account, Secret, ServerTls};
use crate::wire::handshake::{BASIC, Greeting};
use crate::wire::packet::{self, MAX_PAYLOAD};
use crate::wire::{Capabilities, Expect, Status, command, ok};

/// The address of a peer that sends `first`, and then `repeated` until it is hung up on.
fn endless(first: Vec<u8>, repeated: Vec<u8>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        let (mut socket, _) = listener.accept().unwrap();
        socket.write_all(&first).unwrap();
        while socket.write_all(&repeated).is_ok() {}
    });
    address
}

#[tokio::test]
async fn a_payload_without_end_is_not_drained_for_ever() {
    let mut part = vec![0; packet::HEADER + MAX_PAYLOAD];
    part[..3].fill(0xff);
    let socket = TcpStream::connect(endless(vec![], part)).await.unwrap();
    let read = Channel::new(socket).unwrap().read_packet(MOST_DRAINED / 32, true).await.unwrap();
    assert!(read.too_large && read.payload.len() <= MOST_DRAINED / 32);
}

/// A server's side of a login.
fn welcome() -> Vec<u8> {
    let greeting = Greeting {
        version: "8.4.2".into(),
        connection_id: 1,
        nonce: [b'x'; 20],
        capabilities: BASIC,
        mariadb_capabilities: 0,
        collation: 45,
        status: 0,
        plugin: vec![],
    };
    let mut bytes = Vec::new();
    packet::frame(&mut bytes, 0, &greeting.payload());
    packet::frame(&mut bytes, 2, &ok(Status::empty()));
    bytes
}

async fn link_to(address: &str) -> Link {
    let dial = Dial {
        address,
        account: &Account { name: "app".into(), password: Secret::new("secret") },
        capabilities: Capabilities::empty(),
        mariadb_capabilities: 0,
        collation: 45,
        connector: &Connector::new(&ServerTls::default()).unwrap(),
        encrypt: false,
    };
    Link::open(&dial).await.unwrap()
}

#[tokio::test]
async fn a_reply_without_end_is_not_held() {
    let mut row = Vec::new();
    packet::frame(&mut row, 1, &[1; 1000]);
    let answer = link_to(&endless(welcome(), row)).await.collect(Expect::Rows, 1 << 20).await;
    assert!(matches!(answer, Err(LinkError::Unusable(why)) if why.contains("1048576 bytes")));
}

/// A link, and the socket of a server that has read nothing from it.
async fn link_and_server() -> (Link, std::net::TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let server = thread::spawn(move || {
        let (mut socket, _) = listener.accept().unwrap();
        socket.write_all(&welcome()).unwrap();
        socket
    });
    (link_to(&address).await, server.join().unwrap())
}

#[tokio::test]
async fn a_link_says_goodbye_in_place_of_what_is_only_queued() {
    let (mut link, mut server) = link_and_server().await;
    link.queue(&command::close_statement(1));
    drop(link);
    let mut heard = Vec::new();
    server.read_to_end(&mut heard).unwrap();
    assert_eq!(Vec::from_iter(packet::payloads(&heard).skip(1)), [[command::QUIT]]);
}

#[tokio::test]
async fn a_link_adds_nothing_to_half_a_command() {
    let (mut link, mut server) = link_and_server().await;
    link.queue(&vec![b'x'; MAX_PAYLOAD - 1]);
    let pause = Duration::from_millis(50);
    assert!(LinkError::within(pause, link.flush()).await.is_err());
    let reading = thread::spawn(move || {
        let mut heard = Vec::new();
        server.read_to_end(&mut heard).map(|_| heard)
    });
    // A goodbye is only sent if there is room for it.
    tokio::time::sleep(pause).await;
    drop(link);
    assert_eq!(reading.join().unwrap().unwrap().last(), Some(&b'x'));
}
