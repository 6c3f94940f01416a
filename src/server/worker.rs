//! A worker thread: a task for each client that it is handed.

use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::sync::{OnceCell, mpsc};
use tokio::task::{JoinSet, spawn_local};
use tokio::time::timeout;

use super::listener::{Order, Protocol};
use super::{ServeError, polling};
use crate::auth::LoginThrottle;
use crate::net::Channel;
use crate::redis;
use crate::session::{self, Shared, Worker};
use crate::wire::{ServerError, code};

/// How long a client waits, after start-up, for Sluice to first reach the primary.
const START_PATIENCE: Duration = Duration::from_secs(5);

/// Counts one client against its worker until it is dropped, even by a panic.
struct Counted(Arc<AtomicUsize>);

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

pub async fn work(
    shared: Arc<Shared>,
    mut orders: mpsc::UnboundedReceiver<Order>,
    clients: Arc<AtomicUsize>,
    redis: Option<(SocketAddr, Arc<LoginThrottle>)>,
) -> ServeError {
    if shared.cluster.setup().config.busy_poll {
        spawn_local(polling::stay_awake());
    }
    let ready: Rc<OnceCell<Rc<Worker>>> = Rc::default();
    let redis_port = redis.map(|(address, throttle)| {
        Rc::new(redis::Port::new(address, shared.cluster.clone(), shared.filters.clone(), throttle))
    });
    let mut redis_clients = JoinSet::new();
    while let Some(order) = orders.recv().await {
        let Order::Serve(protocol, socket) = order else {
            redis_clients.abort_all();
            continue;
        };
        let counted = Counted(clients.clone());
        let Ok(socket) = TcpStream::from_std(socket) else { continue };
        match (protocol, redis_port.clone()) {
            (Protocol::Mysql, _) => match ready.get() {
                Some(worker) => drop(spawn_local(session::serve(worker.clone(), socket, counted))),
                None => {
                    spawn_local(serve_once_ready(shared.clone(), ready.clone(), socket, counted));
                }
            },
            (Protocol::Redis, Some(port)) => {
                // The set keeps the tasks that have ended until they are taken.
                while redis_clients.try_join_next().is_some() {}
                redis_clients.spawn_local(async move {
                    let _counted = counted;
                    redis::serve(&port, socket).await;
                });
            }
            (Protocol::Redis, None) => {}
        }
    }
    ServeError::Stopped
}

async fn serve_once_ready(
    shared: Arc<Shared>,
    ready: Rc<OnceCell<Rc<Worker>>>,
    socket: TcpStream,
    counted: Counted,
) {
    match timeout(START_PATIENCE, ready.get_or_init(|| start_worker(shared))).await {
        Ok(worker) => drop(spawn_local(session::serve(worker.clone(), socket, counted))),
        Err(_) => drop(not_ready(socket).await),
    }
}

/// A worker needs the primary's version and catalog before it can greet anyone.
async fn start_worker(shared: Arc<Shared>) -> Rc<Worker> {
    let knowledge = &shared.cluster.knowledge;
    // One that lacks the latest DDL will do, as the primary may be down.
    let view = match knowledge.view() {
        Some(view) => view,
        None => knowledge.caught_up().await,
    };
    let worker = Rc::new(Worker::new(shared, view));
    spawn_local(worker.clone().keep_house());
    worker
}

async fn not_ready(socket: TcpStream) -> io::Result<u8> {
    let message = "Sluice has not yet been able to monitor the primary; its log says why";
    let error = ServerError::new(code::UNKNOWN_ERROR, message);
    Channel::new(socket)?.write_packets(0, &[error.greeting_payload()]).await
}
