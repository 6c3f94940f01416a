//! Counts and logs routing decisions. Counts stay on the worker's thread until they are flushed,
//! so that workers do not fight over the counters' cache lines.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use parking_lot::Mutex;

use super::traffic::Traffic;
use crate::cluster::{PLACES, Setup};
use crate::route::{Moment, Reason};
use crate::sql::Usage;

/// Shapes beyond this many between two flushes keep their counts until they run again.
const MOST_LISTED: usize = 2048;
const _: () = assert!(Reason::ALL.len() <= Usage::REASONS);

pub struct Tally {
    /// By server, then by reason.
    statements: Vec<Vec<Cell<u64>>>,
    /// By reason.
    reads: Vec<Cell<u64>>,
    /// The shapes that have run. It never grows past its first capacity.
    listed: RefCell<Vec<Rc<Usage>>>,
}

impl Tally {
    pub fn new() -> Self {
        let reads = vec![Cell::new(0); Reason::ALL.len()];
        let listed = Vec::with_capacity(MOST_LISTED).into();
        Self { statements: vec![reads.clone(); PLACES], reads, listed }
    }

    /// The statement's text is never logged, since it can hold a password.
    pub fn record(
        &self,
        setup: &Setup,
        client: u32,
        usage: Option<&Rc<Usage>>,
        server: usize,
        reason: Reason,
    ) {
        self.statements[server][reason as usize].update(|count| count + 1);
        if let Some(usage) = usage {
            self.reads[reason as usize].update(|count| count + u64::from(usage.is_read));
            usage.counts[reason as usize].update(|count| count.saturating_add(1));
            if !usage.is_listed.get() {
                self.list(usage);
            }
        }
        let server = name(setup, server, reason);
        tracing::debug!(target: "sluice::route", client, server, reason = reason.label(), "routed");
    }

    #[cold]
    fn list(&self, usage: &Rc<Usage>) {
        let mut listed = self.listed.borrow_mut();
        if listed.len() < MOST_LISTED {
            usage.is_listed.set(true);
            listed.push(usage.clone());
        }
    }

    pub fn flush(&self, setup: &Setup, traffic: &Mutex<Traffic>, now: Moment) {
        let mut traffic = traffic.lock();
        for (server, counts) in self.statements.iter().enumerate() {
            for (&reason, count) in
                Reason::ALL.iter().zip(counts).filter(|(_, count)| count.get() > 0)
            {
                let totals = traffic.statements.entry(name(setup, server, reason).to_owned());
                totals.or_default().add(reason, count.take());
            }
        }
        for (&reason, count) in Reason::ALL.iter().zip(&self.reads) {
            traffic.reads.add(reason, count.take());
        }
        for usage in self.listed.borrow_mut().drain(..) {
            usage.is_listed.set(false);
            traffic.shapes.absorb(&usage, now);
        }
    }
}

fn name(setup: &Setup, server: usize, reason: Reason) -> &str {
    if reason.needs_no_server() { "" } else { setup.name(server) }
}
