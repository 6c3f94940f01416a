//! SIGTERM.

use std::net::TcpStream;

use sluice_lab::{Lease, Options, Signal, wait_for};

use super::*;
use crate::support::*;

#[test]
fn statements_and_transactions_finish_and_idle_clients_are_closed() {
    let mut lab = lab(&tables("other"), "");
    let port = lab.proxy.port();
    let _silent = TcpStream::connect(("127.0.0.1", port)).unwrap();
    let [mut idle, mut blocked] = [(); 2].map(|()| Login::app().connect(port));
    let mut writer = in_transaction(port, "item");
    blocked.start("UPDATE item SET n = n + 1");
    await_running(lab.primary(), "UPDATE item SET n = n + 1");

    lab.proxy.signal(Signal::TERM);
    idle.await_close();
    wait_for("the port to close", || TcpStream::connect(("127.0.0.1", port)).is_err());
    writer.check("UPDATE other SET n = 1", "ok 1");
    writer.run("COMMIT");
    assert_eq!(blocked.finish(), "ok 1");
    assert_eq!(lab.proxy.await_exit().code(), Some(0));
    assert_eq!(stored(lab.primary()), 8);
    assert_eq!(logged(&lab.proxy, &["cut off"]), [""; 0]);
}

#[test]
fn a_transaction_that_does_not_end_is_cut_off_in_time_or_by_a_second_signal() {
    let options = Options { replicas: 0, ..Options::default() };
    let cluster = Lease::private(&options, &tables("item other"));
    let [mut patient, mut hurried] = [(); 2].map(|()| start(&cluster.config()));
    let clients = [in_transaction(patient.port(), "item"), in_transaction(hurried.port(), "other")];
    for proxy in [&patient, &hurried] {
        proxy.signal(Signal::TERM);
        await_logged(proxy, &["stopping"]);
    }
    hurried.signal(Signal::INT);
    for proxy in [&mut hurried, &mut patient] {
        assert_eq!(proxy.await_exit().code(), Some(0));
        await_logged(proxy, &["cut off", "clients=1"]);
    }
    clients.into_iter().for_each(|mut client| client.await_close());
    assert_eq!(stored(cluster.primary()), 0);
}
