//! Puts a new version of the configuration file in force, whole or not at all.

use std::sync::Arc;

use tokio::sync::Mutex;
use tokio::task::{JoinError, spawn_blocking};
use tracing::{error, info, warn};

use crate::cluster::{Probe, Setup, SetupError};
use crate::config::{Config, ConfigError};
use crate::net::LinkError;
use crate::redis::Access;
use crate::session::Shared;

#[derive(Debug, thiserror::Error)]
pub enum ReloadError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Setup(#[from] SetupError),
    #[error("the monitor could not log in to the primary, {0}, as the file has it: {1}")]
    Primary(String, LinkError),
    #[error(transparent)]
    Panicked(#[from] JoinError),
}

pub struct Reloader {
    shared: Arc<Shared>,
    /// What only a restart changes is still as it was here.
    at_start: Arc<Config>,
    turn: Mutex<()>,
}

impl Reloader {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { at_start: shared.cluster.setup().config.clone(), shared, turn: Mutex::new(()) }
    }

    /// Returns the keys whose new values need a restart. The outcome is also logged.
    pub async fn reload(&self) -> Result<Vec<&'static str>, ReloadError> {
        let outcome = self.apply().await;
        let result = if outcome.is_ok() { "applied" } else { "refused" };
        metrics::counter!("sluice_reloads_total", "result" => result).increment(1);
        match &outcome {
            Ok(keys) if keys.is_empty() => info!("reloaded the configuration"),
            Ok(keys) => {
                warn!("reloaded the configuration, but only a restart changes {}", keys.join(", "))
            }
            Err(error) => error!("the configuration stays as it was: {error}"),
        }
        outcome
    }

    async fn apply(&self) -> Result<Vec<&'static str>, ReloadError> {
        let (_turn, shared) = (self.turn.lock().await, &self.shared);
        let setup = loop {
            let old = shared.cluster.setup();
            let (base, path) = (old.clone(), self.at_start.path.clone());
            let read = move || Ok::<_, ReloadError>(base.reloaded(Config::load(&path)?)?);
            let new = spawn_blocking(read).await??;
            check_primary(&old, &new).await?;
            if shared.cluster.install(old, new.clone()).await {
                break new;
            }
        };
        shared.filters.replace(&setup.config.filters, &shared.cluster);
        shared.registry.close_users(|user| setup.account(user).is_none());
        let (old, new) = (&self.at_start, &setup.config);
        let admin = |config: &Config| config.admin.as_ref().map(|admin| admin.listen);
        let redis = |config: &Config| config.redis.as_ref().map(|redis| redis.listen);
        if let Some(address) = redis(old)
            && Access::of(address, new.redis.as_ref()) == Access::Closed
        {
            warn!(%address, "the Redis port refuses all clients: it has lost [redis] or its password");
        }
        let fixed = [
            ("listen", old.listen != new.listen),
            ("threads", old.threads != new.threads),
            ("busy_poll", old.busy_poll != new.busy_poll),
            ("admin.listen", admin(old) != admin(new)),
            ("redis.listen", redis(old) != redis(new)),
        ];
        Ok(fixed.into_iter().filter_map(|(key, differs)| differs.then_some(key)).collect())
    }
}

/// A mistyped address or password would otherwise stop all writes, or all offloading.
async fn check_primary(old: &Setup, new: &Setup) -> Result<(), ReloadError> {
    let address = &new.config.primary;
    if *address != old.config.primary || !new.monitors_like(old) {
        (Probe::open(address, &new.config.monitor, &new.connector).await)
            .map_err(|error| ReloadError::Primary(address.clone(), error))?;
    }
    Ok(())
}
