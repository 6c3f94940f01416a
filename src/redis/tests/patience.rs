//! Clients that are slow or greedy, on a port whose limits of time are short.

use std::cell::Cell;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::yield_now;
use tokio::time::{sleep, timeout};

use super::encoded;
use crate::cluster::{Cluster, Setup};
use crate::config::Config;
use crate::filter::Filters;
use crate::redis::{Port, serve};

const PATIENCE: Duration = Duration::from_millis(300);
const CONFIG: &str = "primary.address = 'db1'
    monitor = { user = 'sluice', password = '' }
    user = [{ name = 'app', password = '' }]
    filter = [{ table = 'db.t', column = 'k' }]
    redis = { listen = '127.0.0.1:6379', password = 'sesame' }";

/// Returns once both the client and the port have finished.
async fn with_client(client: impl AsyncFnOnce(TcpStream)) {
    let config = Config::parse(CONFIG, Path::new("c.toml")).unwrap();
    let filters = Arc::new(Filters::new(&config.filters).0);
    let cluster = Arc::new(Cluster::new(Setup::new(config).unwrap()).0);
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let mut port = Port::new(address, cluster, filters, Default::default());
    (port.login_patience, port.stall_patience) = (PATIENCE, PATIENCE);
    let socket = TcpStream::connect(address).await.unwrap();
    let serving = serve(&port, listener.accept().await.unwrap().0);
    let both = async { tokio::join!(biased; serving, client(socket)) };
    timeout(Duration::from_secs(60), both).await.unwrap();
}

async fn rest_of(socket: &mut TcpStream) -> String {
    let mut text = String::new();
    socket.read_to_string(&mut text).await.unwrap();
    text
}

#[tokio::test]
async fn the_password_must_come_in_time() {
    with_client(async |mut socket| {
        let reply = rest_of(&mut socket).await;
        assert_eq!(reply, "-NOAUTH Authentication required. It must come within 300ms.\r\n");
    })
    .await;
}

#[tokio::test]
async fn a_client_may_idle_between_commands_but_not_within_one() {
    with_client(async |mut socket| {
        socket.write_all(b"AUTH sesame\r\n").await.unwrap();
        sleep(2 * PATIENCE).await;
        socket.write_all(b"PING\r\n*1\r\n$4\r\nPI").await.unwrap();
        let replies = rest_of(&mut socket).await;
        assert!(replies.starts_with("+OK\r\n+PONG\r\n-ERR the rest of the command"), "{replies}");
    })
    .await;
}

#[tokio::test]
async fn replies_pile_up_to_a_limit_and_then_a_client_that_reads_none_is_dropped() {
    with_client(async |mut socket| {
        socket.write_all(b"AUTH sesame\r\n").await.unwrap();
        let (echo, mut mebibytes) = (encoded(["ECHO", &"x".repeat(1 << 20)]), 0);
        while socket.write_all(&echo).await.is_ok() {
            mebibytes += 1;
            // The kernel's buffers hold some more.
            assert!(mebibytes < 128);
        }
        assert!(mebibytes >= 16, "{mebibytes}");
    })
    .await;
}

#[tokio::test]
async fn a_long_command_gives_way_to_the_other_clients_of_its_thread() {
    const KEYS: usize = 100_000;
    let turns = Cell::new(0);
    with_client(async |mut socket| {
        let words = ["BF.MEXISTS", "db.t.k"].into_iter().chain(std::iter::repeat_n("1", KEYS));
        let bytes = [b"AUTH sesame\r\n".to_vec(), encoded(words)].concat();
        socket.write_all(&bytes).await.unwrap();
        socket.shutdown().await.unwrap();
        let neighbour = async {
            loop {
                turns.set(turns.get() + 1);
                yield_now().await;
            }
        };
        tokio::select! {
            replies = rest_of(&mut socket) => {
                assert!(replies == format!("+OK\r\n*{KEYS}\r\n{}", ":1\r\n".repeat(KEYS)));
            }
            () = neighbour => {}
        }
    })
    .await;
    assert!(turns.get() > KEYS / 1000, "{turns:?}");
}
