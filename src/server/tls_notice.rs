//! Logs what a primary without TLS means for clients.

use std::convert::Infallible;
use std::time::Duration;

use tracing::{info, warn};

use crate::cluster::Cluster;
use crate::config::ServerTlsMode;

const POLL_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, PartialEq)]
enum TlsState {
    /// The primary has TLS, or `[server_tls]` says what to do without it.
    AsConfigured,
    NotOffered,
    ClientLegOnly,
}

/// Logs each change of the [`TlsState`].
pub async fn log_tls_changes(cluster: &Cluster) -> Infallible {
    let mut logged_state = TlsState::AsConfigured;
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        let (Some(view), setup) = (cluster.knowledge.view(), cluster.setup()) else { continue };
        let is_default_mode = setup.config.server_tls.mode == ServerTlsMode::LikeClient;
        let state = if view.primary.greeting.offers_tls() || !is_default_mode {
            TlsState::AsConfigured
        } else if setup.config.tls.is_explicit() {
            TlsState::ClientLegOnly
        } else {
            TlsState::NotOffered
        };
        if std::mem::replace(&mut logged_state, state) == state {
            continue;
        }
        match state {
            TlsState::AsConfigured => info!("clients are offered TLS"),
            TlsState::NotOffered => info!(
                "clients are not offered TLS, because the primary offers none; enable TLS on it, \
                 or allow plaintext with mode = \"off\" under [server_tls]"
            ),
            TlsState::ClientLegOnly => warn!(
                "[tls] encrypts only the connections from clients, because the primary offers no \
                 TLS; enable TLS on it, or confirm plaintext with mode = \"off\" under [server_tls]"
            ),
        }
    }
}
