//! Accepts HTTP connections, within bounds. Each carries one request.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{sleep, timeout};
use tracing::{debug, info};

use super::routes::Routes;
use crate::reload::Reloader;
use crate::session::Shared;

const MOST_CONNECTIONS: usize = 64;
const LONGEST_HEAD: usize = 16 << 10;
const HEAD_PATIENCE: Duration = Duration::from_secs(5);
/// For a whole exchange, which may be a reload that waits for a server.
pub const PATIENCE: Duration = Duration::from_secs(60);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub struct Port {
    listener: std::net::TcpListener,
    routes: Routes,
}

impl Port {
    /// Installs the process's metrics recorder, so it comes before any thread that counts.
    pub fn new(
        listener: std::net::TcpListener,
        shared: Arc<Shared>,
        reloader: Arc<Reloader>,
    ) -> io::Result<Self> {
        let address = listener.local_addr()?;
        info!(%address, "the admin port is open");
        Ok(Self { listener, routes: Routes::new(address, shared, reloader)? })
    }

    /// Runs on this thread's runtime, and returns only if it cannot start.
    pub async fn serve(self) -> io::Error {
        let routes = Rc::new(self.routes);
        match TcpListener::from_std(self.listener) {
            Ok(listener) => tokio::select! {
                never = accept(listener, &routes) => match never {},
                never = routes.keep_history() => match never {},
            },
            Err(error) => error,
        }
    }
}

async fn accept(listener: TcpListener, routes: &Rc<Routes>) -> Infallible {
    let mut open: VecDeque<JoinHandle<()>> = VecDeque::new();
    loop {
        match listener.accept().await {
            Ok((socket, _)) => {
                open.retain(|task| !task.is_finished());
                // The oldest goes, so that silent connections cannot shut out a health check.
                if open.len() >= MOST_CONNECTIONS
                    && let Some(oldest) = open.pop_front()
                {
                    oldest.abort();
                    let _ = oldest.await;
                }
                open.push_back(spawn_local(converse(socket, routes.clone())));
            }
            Err(error) => {
                debug!("the admin port cannot accept a connection: {error}");
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

async fn converse(socket: TcpStream, routes: Rc<Routes>) {
    let routes = &*routes;
    let service = service_fn(|request: hyper::Request<_>| async move {
        Ok::<_, Infallible>(routes.answer(&request.into_parts().0).await)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_PATIENCE)
        .max_buf_size(LONGEST_HEAD)
        .keep_alive(false)
        .half_close(true)
        .serve_connection(TokioIo::new(socket), service);
    if let Ok(Err(error)) = timeout(PATIENCE, connection).await {
        debug!("a request to the admin port failed: {error}");
    }
}
