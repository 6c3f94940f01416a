//! The threads: one each for the monitor, the filters and the admin port, and workers that each
//! have a runtime of their own.

mod listener;
mod polling;
mod tls_notice;
mod unmatched_rules;
mod worker;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::thread;
use std::time::Duration;

use tokio::runtime::{Builder, LocalOptions};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::task::{JoinSet, spawn_local};
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use self::listener::{Inbox, Order, Protocol, accept, count_clients, listen};
use self::tls_notice::log_tls_changes;
use self::unmatched_rules::log_unmatched_rules;
use self::worker::work;
use crate::admin;
use crate::auth::LoginThrottle;
use crate::cluster::{self, Cluster, Install, MonitorError, Setup};
use crate::config::Config;
use crate::filter::{self, Filters};
use crate::net::TlsError;
use crate::reload::Reloader;
use crate::session::Shared;

const TIDY_INTERVAL: Duration = Duration::from_millis(250);
/// How long transactions get to finish once Sluice has been told to stop.
const STOP_PATIENCE: Duration = Duration::from_secs(30);
const STOP_CHECKS: Duration = Duration::from_millis(10);

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, io::Error),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Monitor(#[from] MonitorError),
    #[error("a thread that Sluice needs has stopped")]
    Stopped,
}

/// Serves until SIGINT or SIGTERM, and reloads the file on SIGHUP.
pub fn serve(config: Config) -> Result<(), ServeError> {
    // Each client needs a descriptor, and the usual soft limit is only 1,024.
    let open_files = rlimit::increase_nofile_limit(u64::MAX)?;
    let (filters, errands) = Filters::new(&config.filters);
    let (cluster, installs) = Cluster::new(Setup::new(config)?);
    let (cluster, filters) = (Arc::new(cluster), Arc::new(filters));
    let shared = Arc::new(Shared::new(cluster.clone(), filters.clone()));
    let reloader = Arc::new(Reloader::new(shared.clone()));
    let config = cluster.setup().config.clone();
    on_this_thread(async {
        let mut stops = [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?];
        let mut told_to_stop = async || {
            let [interrupt, terminate] = &mut stops;
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
        };
        let mut hangup = signal(SignalKind::hangup())?;
        let on_hangup = reloader.clone();
        spawn_local(async move {
            while hangup.recv().await.is_some() {
                let _ = on_hangup.reload().await;
            }
        });
        let bind = |address| listen(address).map_err(|error| ServeError::Listen(address, error));
        let listener = bind(config.listen)?;
        let admin_listener = config.admin.as_ref().map(|admin| bind(admin.listen)).transpose()?;
        let redis_address = config.redis.as_ref().map(|redis| redis.listen);
        let redis_listener = redis_address.map(bind).transpose()?;
        info!(address = %listener.local_addr()?, threads = config.threads, "listening");
        if let Some(listener) = &redis_listener {
            info!(address = %listener.local_addr()?, "the Redis port is open");
        }
        let mut ends = JoinSet::new();
        if let Some(listener) = admin_listener {
            let port = admin::Port::new(listener.into_std()?, shared.clone(), reloader)?;
            ends.spawn(spawn("admin", async move || port.serve().await.into())?);
        }
        let (monitored, kept) = (shared.clone(), cluster.clone());
        ends.spawn(spawn("monitor", move || watch(monitored, installs))?);
        ends.spawn(spawn("filters", async move || {
            filter::upkeep(kept, filters, errands).await;
            ServeError::Stopped
        })?);
        let mut inboxes = Vec::new();
        let redis_throttle = Arc::new(LoginThrottle::default());
        for number in 0..config.threads {
            let (sender, orders) = mpsc::unbounded_channel();
            let clients = Arc::new(AtomicUsize::new(0));
            inboxes.push(Inbox { orders: sender, clients: clients.clone() });
            let shared = shared.clone();
            let redis = redis_address.map(|address| (address, redis_throttle.clone()));
            // The first worker shares the accepting thread, so that alone it needs no wake-up.
            if number == 0 {
                ends.spawn_local(work(shared, orders, clients, redis));
            } else {
                ends.spawn(spawn("worker", move || work(shared, orders, clients, redis))?);
            }
        }
        let accept_on = async |protocol, listener| match listener {
            Some(listener) => accept((protocol, listener), &inboxes, &cluster, open_files).await,
            None => std::future::pending().await,
        };
        tokio::select! {
            () = told_to_stop() => {}
            Some(end) = ends.join_next() => return Err(end.unwrap_or(ServeError::Stopped)),
            () = accept_on(Protocol::Mysql, Some(listener)) => return Err(ServeError::Stopped),
            () = accept_on(Protocol::Redis, redis_listener) => return Err(ServeError::Stopped),
        }
        tokio::select! {
            () = told_to_stop() => {}
            () = let_finish(&shared, &inboxes) => {}
        }
        match count_clients(&inboxes) {
            0 => info!("stopped"),
            clients => warn!(clients, "stopped, and cut off the clients that had not finished"),
        }
        Ok(())
    })?
}

async fn let_finish(shared: &Shared, inboxes: &[Inbox]) {
    info!("stopping: open transactions have {STOP_PATIENCE:?} to finish");
    shared.registry.dismiss_all();
    for inbox in inboxes {
        let _ = inbox.orders.send(Order::DropRedisClients);
    }
    let finishing = async {
        while count_clients(inboxes) > 0 {
            sleep(STOP_CHECKS).await;
        }
    };
    let _ = timeout(STOP_PATIENCE, finishing).await;
}

pub(crate) fn on_this_thread<T>(work: impl Future<Output = T>) -> io::Result<T> {
    let runtime = (Builder::new_current_thread().enable_all())
        .on_thread_park(polling::before_sleep)
        .build_local(LocalOptions::default())?;
    let outcome = runtime.block_on(work);
    // A host name that is being resolved must not hold up the exit.
    runtime.shutdown_background();
    Ok(outcome)
}

/// Starts a thread that should never end, and returns a future of why it has.
fn spawn<F: Future<Output = ServeError>>(
    name: &str,
    work: impl FnOnce() -> F + Send + 'static,
) -> io::Result<impl Future<Output = ServeError> + 'static> {
    let (sender, ended) = tokio::sync::oneshot::channel();
    thread::Builder::new().name(name.to_owned()).spawn(move || {
        let _ = sender.send(on_this_thread(work()).unwrap_or_else(ServeError::from));
    })?;
    Ok(async { ended.await.unwrap_or(ServeError::Stopped) })
}

async fn watch(shared: Arc<Shared>, installs: mpsc::Receiver<Install>) -> ServeError {
    let tidying = async {
        loop {
            sleep(TIDY_INTERVAL).await;
            shared.tidy();
        }
    };
    let sessions = shared.clone();
    let on_lost = move |server| sessions.registry.wake_those_on(server);
    tokio::select! {
        never = tidying => never,
        never = log_tls_changes(&shared.cluster) => match never {},
        never = log_unmatched_rules(&shared.cluster) => match never {},
        error = cluster::monitor(shared.cluster.clone(), installs, on_lost) => error.into(),
    }
}
