//! Limits on clients, and on what they may do before they have logged in.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use sluice_lab::wait_for;

use super::*;
use crate::support::*;

/// A connection, and the code of the error that it got in place of a greeting.
fn knock(port: u16) -> (TcpStream, Option<u16>) {
    let mut socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let error = next_error(&mut socket);
    (socket, error)
}

fn next_error(socket: &mut TcpStream) -> Option<u16> {
    let mut header = [0; 4];
    socket.read_exact(&mut header).unwrap();
    let mut payload = vec![0; u16::from_le_bytes([header[0], header[1]]).into()];
    socket.read_exact(&mut payload).unwrap();
    (payload[0] == 0xff).then(|| u16::from_le_bytes([payload[1], payload[2]]))
}

/// Connects until a client is turned away, and returns those that were let in.
fn fill(port: u16) -> Vec<TcpStream> {
    let mut sockets = Vec::new();
    loop {
        match knock(port) {
            (socket, None) => sockets.push(socket),
            (_, refusal) => break assert_eq!(refusal, Some(1040)),
        }
        assert!(sockets.len() < 500, "no client is turned away");
    }
    sockets
}

#[test]
fn clients_past_max_clients_are_turned_away_until_one_leaves() {
    let lab = lab("", "max_clients = 5");
    let port = lab.proxy.port();
    let mut client = Login::app().connect(port);
    let others = fill(port);
    assert!(others.len() <= 4, "{} more were let in", others.len());
    client.check("UPDATE item SET n = 1", "ok 1");
    await_logged(&lab.proxy, &["turning clients away", "max_clients of 5"]);
    drop(others);
    wait_for("room", || knock(port).1.is_none());

    assert!(lab.proxy.reload(&format!("max_clients = 20\n{}", lab.config())));
    assert!(fill(port).len() > 10);
}

#[cfg(target_os = "linux")]
#[test]
fn running_out_of_descriptors_is_survived() {
    let lab = lab("", &format!("threads = 1\n{PATIENT}"));
    let (port, mut reader) = (lab.proxy.port(), Reader::new(&lab));
    reader.await_fresh_replicas();
    reader.client.run("UPDATE item SET n = 1");
    let pid = lab.proxy.pid().try_into().unwrap();
    rlimit::prlimit(pid, rlimit::Resource::NOFILE, Some((80, 80)), None).unwrap();
    let others = fill(port);
    (0..5).for_each(|_| assert_eq!(knock(port).1, Some(1040)));
    reader.client.run("UPDATE item SET n = 2");
    reader.await_replica(ITEM, 2);
    drop(others);
    wait_for("room", || knock(port).1.is_none());
    Login::app().connect(port).check(ITEM, "2");
}

#[cfg(target_os = "linux")]
#[test]
fn without_descriptors_a_client_gets_another_workers_idle_connection() {
    let options = sluice_lab::Options { replicas: 0, ..Default::default() };
    let lab = sluice_lab::Lab::private(SLUICE, &options, &tables("item"), "threads = 2");
    let port = lab.proxy.port();
    // They alternate between the workers, and only the first worker's use a server.
    let mut clients: Vec<_> = (0..12).map(|_| Login::app().connect(port)).collect();
    let hold_connections = |clients: &mut [Client]| {
        for sql in ["BEGIN", ITEM, "COMMIT"] {
            clients.iter_mut().step_by(2).for_each(|client| drop(client.run(sql)));
        }
    };
    hold_connections(&mut clients);
    let pid = lab.proxy.pid().try_into().unwrap();
    rlimit::prlimit(pid, rlimit::Resource::NOFILE, Some((80, 80)), None).unwrap();
    let _others = fill(port);
    hold_connections(&mut clients[1..]);
    assert_eq!(knock(port).1, Some(1040));
}

#[test]
fn a_login_that_is_too_long_or_too_slow_is_refused() {
    let options = sluice_lab::Options { replicas: 0, ..Default::default() };
    let lab = sluice_lab::Lab::private(SLUICE, &options, "", "");
    let [mut long, mut silent, mut partial] = [(); 3].map(|()| knock(lab.proxy.port()).0);
    partial.write_all(&[200, 0, 0, 1, 0]).unwrap();
    long.write_all(&[1, 0, 2, 1]).unwrap();
    assert_eq!(next_error(&mut long), Some(1043));
    assert_eq!([&mut silent, &mut partial].map(next_error), [Some(1159); 2]);
    for mut socket in [long, silent, partial] {
        assert_eq!(socket.read(&mut [0]).unwrap(), 0);
    }
}

#[test]
fn a_huge_session_variable_is_never_kept() {
    let lab = lab("", "");
    let mut client = Login::app().connect(lab.proxy.port());
    client.run(
        "SET session_track_system_variables = CONCAT('time_zone,', SPACE(20000), 'autocommit')",
    );
    // MariaDB drops the spaces by itself.
    if lab.mysqld().is_mariadb {
        client.check("SELECT LENGTH(@@session_track_system_variables)", "20");
    } else {
        client.await_close();
        await_logged(&lab.proxy, &["a session variable is longer than 16 KiB"]);
    }
}
