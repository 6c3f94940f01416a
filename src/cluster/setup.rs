//! The configuration in force, which a reload or a promotion replaces.

use std::sync::Arc;

use tokio_rustls::TlsAcceptor;

use super::PRIMARY;
use crate::config::{Account, Config};
use crate::net::{self, Connector, HostErrorGuard, TlsError};

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error("{0} has been promoted, but the file no longer has it; make it the [primary]")]
    PrimaryDropped(String),
}

#[derive(Clone)]
pub struct Setup {
    /// As in the file, except that a promoted replica has changed addresses with the primary.
    pub config: Arc<Config>,
    pub connector: Connector,
    pub acceptor: TlsAcceptor,
    /// The same one across reloads.
    pub host_error_guard: Arc<HostErrorGuard>,
    /// By id, each name there has ever been and its place in `config`. Sessions keep the id.
    users: Vec<(String, Option<usize>)>,
    /// The primary's address in the file.
    filed_primary: String,
}

impl Setup {
    pub fn new(config: Config) -> Result<Self, TlsError> {
        Ok(Self {
            connector: Connector::new(&config.server_tls)?,
            acceptor: net::acceptor(&config.tls)?,
            host_error_guard: Arc::default(),
            users: with_ids(&[], &config.users),
            filed_primary: config.primary.clone(),
            config: Arc::new(config),
        })
    }

    /// What a new version of the file gives. It does not undo a promotion that it is silent on.
    pub fn reloaded(&self, config: Config) -> Result<Self, SetupError> {
        let mut new = Self::new(config)?;
        new.users = with_ids(&self.users, &new.config.users);
        new.host_error_guard = self.host_error_guard.clone();
        if self.config.tls.identity.is_none() && new.config.tls.identity.is_none() {
            new.acceptor = self.acceptor.clone();
        }
        if new.filed_primary != self.filed_primary {
            return Ok(new);
        }
        let primary = &self.config.primary;
        let place = new.servers().find(|&server| new.address(server) == Some(primary));
        Ok(new.promoted(place.ok_or_else(|| SetupError::PrimaryDropped(primary.clone()))?))
    }

    /// With that server as the primary. The former one takes its name, weight and group.
    pub(super) fn promoted(&self, server: usize) -> Self {
        let mut config = Config::clone(&self.config);
        if let Some(replica) = server.checked_sub(1).and_then(|at| config.replicas.get_mut(at)) {
            std::mem::swap(&mut config.primary, &mut replica.address);
        }
        Self { config: Arc::new(config), ..self.clone() }
    }

    /// The places that have a server.
    pub fn servers(&self) -> std::ops::RangeInclusive<usize> {
        PRIMARY..=self.config.replicas.len()
    }

    /// Empty if a reload has left that place without a server.
    pub fn name(&self, server: usize) -> &str {
        match server.checked_sub(1) {
            None => "primary",
            Some(replica) => self.config.replicas.get(replica).map_or("", |own| &own.name),
        }
    }

    pub fn address(&self, server: usize) -> Option<&str> {
        match server.checked_sub(1) {
            None => Some(&self.config.primary),
            Some(replica) => self.config.replicas.get(replica).map(|own| &*own.address),
        }
    }

    pub fn user_named(&self, name: &[u8]) -> Option<usize> {
        self.users.iter().position(|(own, place)| own.as_bytes() == name && place.is_some())
    }

    /// A user's place in the config, unless a reload has removed it.
    pub fn place_of(&self, user: usize) -> Option<usize> {
        self.users.get(user)?.1
    }

    pub fn account(&self, user: usize) -> Option<&Account> {
        self.config.users.get(self.place_of(user)?)
    }

    /// Whether the monitor would connect as it does under `other`.
    pub fn monitors_like(&self, other: &Self) -> bool {
        self.config.monitor == other.config.monitor
            && self.config.server_tls == other.config.server_tls
    }

    /// Whether connections that were opened for clients under `earlier` are still right.
    pub(super) fn keeps_logins_of(&self, earlier: &Self) -> bool {
        let is_kept = |user| match (earlier.account(user), self.account(user)) {
            (Some(before), now) => now == Some(before),
            (None, _) => true,
        };
        self.config.server_tls == earlier.config.server_tls && (0..earlier.users.len()).all(is_kept)
    }
}

fn with_ids(known: &[(String, Option<usize>)], users: &[Account]) -> Vec<(String, Option<usize>)> {
    let mut ids: Vec<_> = known.iter().map(|(name, _)| (name.clone(), None)).collect();
    for (place, user) in users.iter().enumerate() {
        match ids.iter_mut().find(|(name, _)| *name == user.name) {
            Some((_, own)) => *own = Some(place),
            None => ids.push((user.name.clone(), Some(place))),
        }
    }
    ids
}
