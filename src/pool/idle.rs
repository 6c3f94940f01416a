//! One worker's idle connections.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

use super::connection::SUSPECT_AFTER;
use super::openings::Openings;
use super::{Connection, Mark, Profile, Quota, Want};
use crate::cluster::Cluster;
use crate::route::Moment;

/// How many of the most recently used are looked at for one that needs no `SET`.
const LOOK_BACK: usize = 16;
/// After this long without another, a refusal is logged again.
const REFUSAL_MEMORY: Duration = Duration::from_secs(600);

pub struct Pool {
    pub(super) cluster: Arc<Cluster>,
    pub(super) quotas: Arc<[Arc<Quota>]>,
    /// For each server, the most recently used last.
    #[expect(
        clippy::vec_box,
        reason = "a connection is large, and moves in and out for each statement"
    )]
    idle: RefCell<Vec<Vec<Box<Connection>>>>,
    /// When each replica last refused a profile.
    pub(super) refused: RefCell<HashMap<(usize, Profile), Moment>>,
    pub openings: Openings,
}

impl Pool {
    pub fn new(cluster: Arc<Cluster>, quotas: Arc<[Arc<Quota>]>) -> Self {
        let idle = RefCell::new(quotas.iter().map(|_| Vec::new()).collect());
        Self { cluster, quotas, idle, refused: RefCell::default(), openings: Openings::default() }
    }

    /// An idle connection, if there is one that suits.
    pub fn take(&self, want: &Want<'_>, now: Moment) -> Option<Box<Connection>> {
        let idle = &mut self.idle.borrow_mut()[want.server];
        loop {
            let suitable = || (0..idle.len()).rev().filter(|&at| idle[at].suits(want));
            let is_ready = |&at: &usize| Some(&idle[at].settings) == want.settings;
            let is_own = |&at: &usize| Some(idle[at].row_count_of) == want.last;
            let recent = || suitable().take(LOOK_BACK);
            let own = want.last.and_then(|_| recent().find(is_own));
            let at = own.or_else(|| recent().find(is_ready)).or_else(|| suitable().next())?;
            let mut connection = idle.remove(at);
            if connection.is_sound(now) {
                connection.record_idle_time(now.since(connection.idle_since));
                return Some(connection);
            }
        }
    }

    /// The idle connection whose `FOUND_ROWS()` still describes that statement.
    pub fn take_marked(&self, mark: Mark) -> Option<Box<Connection>> {
        self.idle.borrow_mut().iter_mut().find_map(|idle| {
            let at = idle.iter().rposition(|connection| connection.found_rows_of == mark)?;
            Some(idle.remove(at))
        })
    }

    pub fn give_back(&self, mut connection: Box<Connection>, now: Moment) {
        if connection.spoiled || !connection.in_flight.is_empty() {
            return;
        }
        connection.idle_since = now;
        connection.trim_statement_cache(now);
        if let Some(connection) = self.quotas[connection.server].offer(connection) {
            self.idle.borrow_mut()[connection.server].push(connection);
        }
    }

    /// Returns a connection that was taken and not used.
    pub fn put_back(&self, connection: Box<Connection>) {
        self.idle.borrow_mut()[connection.server].push(connection);
    }

    pub(super) fn now(&self) -> Moment {
        self.cluster.now()
    }

    /// Whether a connection to `server` should be checked in: for a session that is waiting, or to
    /// be closed because the limit is exceeded.
    pub fn has_waiters(&self, server: usize) -> bool {
        self.quotas[server].has_waiters() || self.quotas[server].is_over_limit()
    }

    pub fn is_full(&self, server: usize) -> bool {
        self.quotas[server].is_full(self.limit(server))
    }

    /// Gives idle connections to sessions, on any worker, that are waiting for one, and closes
    /// those that exceed the limit.
    pub fn relieve(&self) {
        for (idle, quota) in self.idle.borrow_mut().iter_mut().zip(&*self.quotas) {
            while (quota.has_waiters() || quota.is_over_limit()) && !idle.is_empty() {
                let unwanted = quota.offer(idle.remove(0));
                idle.extend(unwanted);
            }
        }
    }

    /// Applies a change of `[pool] max_connections`, or of a server's `max_connections`.
    pub fn update_limits(&self) {
        for server in self.cluster.setup().servers() {
            self.quotas[server].set_limit(self.limit(server));
        }
        self.relieve();
    }

    /// Closes the statements that idle connections should no longer cache.
    pub fn trim_statement_caches(&self, now: Moment) {
        for connection in self.idle.borrow_mut().iter_mut().flatten() {
            connection.trim_statement_cache(now);
        }
    }

    /// One connection to `server` has died unseen, so others that were idle as long are likely to have.
    pub fn close_suspects(&self, server: usize) {
        let now = self.cluster.now();
        self.idle.borrow_mut()[server].retain(|own| now.since(own.idle_since) <= SUSPECT_AFTER);
    }

    /// Closes the idle connections that are old, out of date or broken.
    pub fn sweep(&self, now: Moment) {
        self.refused.borrow_mut().retain(|_, at| now.since(*at) < REFUSAL_MEMORY);
        for idle in self.idle.borrow_mut().iter_mut() {
            idle.retain_mut(|connection| connection.is_sound(now));
        }
    }

    pub fn limit(&self, server: usize) -> usize {
        limit(&self.cluster, server)
    }
}

/// The most connections that Sluice opens to a server.
pub fn limit(cluster: &Cluster, server: usize) -> usize {
    let by_default =
        || cluster.servers[server].facts().map_or(1, |facts| facts.max_connections * 9 / 10);
    cluster.setup().config.pool.max_connections.unwrap_or_else(by_default).max(1)
}
