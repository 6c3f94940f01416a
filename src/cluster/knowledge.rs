//! The catalog, and how far it can be trusted just now.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Facts;
use crate::route::{AtomicMoment, Moment};
use crate::sql::Catalog;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trust {
    Current,
    /// DDL is running through Sluice, or has run since the catalog was loaded.
    Changing,
    /// The monitor's account cannot see all of it.
    Blind,
}

/// What a worker plans statements with. It takes a new one when `version` has moved on.
#[derive(Clone)]
pub struct View {
    /// Moves on whenever a reply that was remembered may have become wrong.
    pub version: u64,
    pub catalog: Arc<Catalog>,
    /// Moves on whenever the catalog differs.
    pub generation: u64,
    pub trust: Trust,
    pub primary: Arc<Facts>,
}

#[derive(Default)]
struct State {
    /// `None` until the first load.
    view: Option<View>,
    ddl_running: usize,
    ddl_ended: u64,
    /// The value of `ddl_ended` when the catalog's load began.
    ddl_loaded: u64,
    blind: bool,
}

#[derive(Default)]
pub struct Knowledge {
    state: Mutex<State>,
    /// Held from moving the generation on until the view has it, with the right catalog.
    renewing: Mutex<()>,
    version: AtomicU64,
    generation: AtomicU64,
    /// All DDL before this time, whoever ran it, is in the catalog.
    pub(super) as_of: AtomicMoment,
    pub(super) load_wanted: Notify,
    loaded: Notify,
}

impl Knowledge {
    pub fn version(&self) -> u64 {
        self.version.load(SeqCst)
    }

    pub fn generation(&self) -> u64 {
        self.generation.load(SeqCst)
    }

    pub fn view(&self) -> Option<View> {
        self.state.lock().view.clone()
    }

    /// Waits until the catalog has been loaded once, and has all DDL that has ended.
    pub async fn caught_up(&self) -> View {
        let wanted = self.state.lock().ddl_ended;
        loop {
            let loaded = self.loaded.notified();
            if self.is_loaded_to(wanted)
                && let Some(view) = self.view()
            {
                return view;
            }
            self.load_wanted.notify_one();
            loaded.await;
        }
    }

    /// Waits for the next load, which follows any DDL or change to accounts.
    pub async fn reloaded(&self) {
        self.loaded.notified().await;
    }

    fn is_loaded_to(&self, ticket: u64) -> bool {
        let state = self.state.lock();
        state.view.is_some() && state.ddl_loaded >= ticket
    }

    /// Has the writes that were planned until now count against every table.
    pub fn outdate_plans(&self) {
        let _renewing = self.renewing.lock();
        self.update(|state| {
            let generation = self.generation.fetch_add(1, SeqCst) + 1;
            if let Some(view) = &mut state.view {
                view.generation = generation;
            }
        });
    }

    pub(super) fn begin_ddl(&self) {
        self.update(|state| state.ddl_running += 1);
    }

    pub(super) fn end_ddl(&self) {
        self.update(|state| {
            state.ddl_running -= 1;
            state.ddl_ended += 1;
        });
    }

    pub(super) fn forget_replies(&self) {
        self.update(|_| {});
    }

    /// A ticket to take before loading, and whether DDL through Sluice calls for a load.
    pub(super) fn ticket(&self) -> (u64, bool) {
        let ticket = self.state.lock().ddl_ended;
        (ticket, !self.is_loaded_to(ticket))
    }

    /// `catalog` is `None` if it cannot be seen. `if_different` runs before any worker can use it.
    pub(super) fn install(
        &self,
        ticket: u64,
        catalog: Option<Catalog>,
        primary: Arc<Facts>,
        if_different: impl FnOnce(&Catalog),
    ) {
        let _renewing = self.renewing.lock();
        let blind = catalog.is_none();
        let mut catalog = Arc::new(catalog.unwrap_or_default());
        match self.view() {
            Some(old) if old.catalog == catalog => catalog = old.catalog,
            _ => {
                // First, so that a write which ends from here on stamps everything by itself.
                self.generation.fetch_add(1, SeqCst);
                if_different(&catalog);
            }
        }
        let generation = self.generation();
        self.update(|state| {
            state.ddl_loaded = ticket;
            state.blind = blind;
            state.view =
                Some(View { version: 0, catalog, generation, trust: Trust::Blind, primary });
        });
        self.loaded.notify_waiters();
    }

    pub(super) fn confirm(&self, as_of: Moment) {
        self.as_of.raise(as_of);
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        let state = &mut *self.state.lock();
        change(state);
        let version = self.version.fetch_add(1, SeqCst) + 1;
        if let Some(view) = &mut state.view {
            view.version = version;
            view.trust = if state.blind {
                Trust::Blind
            } else if state.ddl_running > 0 || state.ddl_loaded < state.ddl_ended {
                Trust::Changing
            } else {
                Trust::Current
            };
        }
    }
}
