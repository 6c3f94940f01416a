//! The limit on connections to one server, and the queue for them, shared by all workers.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};

use super::Connection;
use super::statement_usage::StatementUsage;

pub struct Quota {
    queue: Mutex<Queue>,
    /// The queue's length, to be read without the lock.
    waiting: AtomicUsize,
    /// Whether `open` exceeds `limit`, to be read without the lock.
    is_over_limit: AtomicBool,
    pub(super) statements: StatementUsage,
    /// Tells every worker to give up the connections that it is not using.
    pressure: watch::Sender<()>,
}

#[derive(Default)]
struct Queue {
    open: usize,
    limit: usize,
    waiters: VecDeque<oneshot::Sender<Grant>>,
}

/// The right to have one connection open.
pub struct Slot(Option<Arc<Quota>>);

pub enum Grant {
    Slot(Slot),
    /// It may not be of the kind wanted, in which case it is closed for its slot.
    Connection(Box<Connection>),
}

impl Quota {
    pub fn new(pressure: watch::Sender<()>) -> Arc<Self> {
        let (waiting, is_over_limit, statements) = Default::default();
        Arc::new(Self { queue: Mutex::default(), waiting, is_over_limit, statements, pressure })
    }

    pub fn has_waiters(&self) -> bool {
        self.waiting.load(SeqCst) > 0
    }

    /// How many connections are open, and how many sessions are waiting for one.
    pub fn usage(&self) -> (usize, usize) {
        let queue = self.queue.lock();
        (queue.open, queue.waiters.iter().filter(|waiter| !waiter.is_closed()).count())
    }

    pub fn is_full(&self, limit: usize) -> bool {
        self.queue.lock().open >= limit
    }

    /// Whether more connections are open than a lowered limit allows.
    pub fn is_over_limit(&self) -> bool {
        self.is_over_limit.load(SeqCst)
    }

    /// Grants waiters the slots that a higher `limit` adds, or has all workers close the
    /// connections that exceed a lower one.
    pub fn set_limit(self: &Arc<Self>, limit: usize) {
        let mut queue = self.queue.lock();
        if std::mem::replace(&mut queue.limit, limit) == limit {
            return;
        }
        let added_count = limit.saturating_sub(queue.open).min(queue.waiters.len());
        queue.open += added_count;
        self.is_over_limit.store(queue.open > limit, SeqCst);
        drop(queue);
        // A slot that is dropped goes to the first waiter.
        (0..added_count).for_each(|_| drop(Slot(Some(self.clone()))));
        if self.is_over_limit() {
            self.pressure.send_replace(());
        }
    }

    /// A slot, or else a place in the queue.
    pub fn request(self: &Arc<Self>, limit: usize) -> Result<Slot, oneshot::Receiver<Grant>> {
        self.set_limit(limit);
        let mut queue = self.queue.lock();
        if queue.open < queue.limit {
            queue.open += 1;
            return Ok(Slot(Some(self.clone())));
        }
        Err(self.add_waiter(&mut queue))
    }

    /// A place in the queue, even if the limit allows another connection.
    pub fn enqueue(&self) -> oneshot::Receiver<Grant> {
        self.add_waiter(&mut self.queue.lock())
    }

    fn add_waiter(&self, queue: &mut Queue) -> oneshot::Receiver<Grant> {
        while queue.waiters.front().is_some_and(oneshot::Sender::is_closed) {
            queue.waiters.pop_front();
        }
        let (sender, receiver) = oneshot::channel();
        queue.waiters.push_back(sender);
        self.waiting.store(queue.waiters.len(), SeqCst);
        // While others wait, every connection that comes free is offered anyway.
        if queue.waiters.len() == 1 {
            self.pressure.send_replace(());
        }
        receiver
    }

    /// Gives `connection` to whoever has waited longest, or hands it back if nobody waits.
    /// Closes it if the limit is exceeded.
    pub fn offer(&self, mut connection: Box<Connection>) -> Option<Box<Connection>> {
        if self.is_over_limit() {
            return None;
        }
        while self.has_waiters() {
            let Some(waiter) = self.pop_waiter(&mut self.queue.lock()) else { break };
            match waiter.send(Grant::Connection(connection)) {
                Err(Grant::Connection(unwanted)) => connection = unwanted,
                _ => return None,
            }
        }
        Some(connection)
    }

    fn pop_waiter(&self, queue: &mut Queue) -> Option<oneshot::Sender<Grant>> {
        let waiter = std::iter::from_fn(|| queue.waiters.pop_front()).find(|one| !one.is_closed());
        self.waiting.store(queue.waiters.len(), SeqCst);
        waiter
    }

    /// Returns the waiter that gets a released slot. Without one, the slot is no longer counted.
    fn release_slot(&self) -> Option<oneshot::Sender<Grant>> {
        let queue = &mut *self.queue.lock();
        let waiter = if queue.open > queue.limit { None } else { self.pop_waiter(queue) };
        queue.open -= usize::from(waiter.is_none());
        self.is_over_limit.store(queue.open > queue.limit, SeqCst);
        waiter
    }
}

impl Slot {
    /// Moves the right out, leaving one that stands for nothing.
    pub fn take(&mut self) -> Self {
        Self(self.0.take())
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        if let Some(quota) = self.0.take()
            && let Some(waiter) = quota.release_slot()
        {
            // If that waiter has just left, the slot is dropped again and goes to the next.
            let _ = waiter.send(Grant::Slot(Self(Some(quota))));
        }
    }
}
