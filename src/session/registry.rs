//! All sessions, as other threads see them: for `KILL`, timeouts and lost replicas.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::task::Waker;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::cluster::PLACES;
use crate::route::Moment;

/// Clients' connection ids. Servers count from 1, and some drivers keep an id in a signed integer.
const IDS: std::ops::Range<u32> = 0x7000_0000..0x7fff_ffff;
const NO_USER: usize = usize::MAX;
const RUNNING: u64 = 1 << 63;
const DOOMED: u64 = 1 << 62;
/// On a lane, whose thread runs others' reads too and so is never killed.
const SHARED: u64 = 1 << 61;
/// Marks a deadline that is still only a length of time.
const UNDATED: u64 = 1 << 63;

/// Where a session's statement is.
pub struct Running {
    pub server: usize,
    /// The low bits of the server's.
    pub term: u8,
    pub thread: u32,
}

pub struct Handle {
    pub id: u32,
    user: AtomicUsize,
    /// The flags above, and a [`Running`].
    running: AtomicU64,
    closed: AtomicBool,
    timed_out: AtomicBool,
    interrupted: AtomicBool,
    evicted: AtomicBool,
    dismissed: AtomicBool,
    /// In milliseconds, or 0 for none.
    deadline: AtomicU64,
    waker: Waker,
}

impl Handle {
    pub fn user(&self) -> Option<usize> {
        Some(self.user.load(SeqCst)).filter(|&user| user != NO_USER)
    }

    pub fn set_user(&self, user: usize) {
        self.user.store(user, SeqCst);
    }

    pub fn start_on(&self, server: usize, term: u32, thread: u32) {
        let place = u64::from(term as u8) << 48 | (server as u64) << 32;
        self.running.store(RUNNING | place | u64::from(thread), Release);
    }

    pub fn start_shared(&self, server: usize) {
        self.running.store(SHARED | (server as u64) << 32, Release);
    }

    fn is_on(&self, server: usize) -> bool {
        let running = self.running.load(SeqCst);
        running != 0 && server_of(running) == server
    }

    /// Returns whether a `KILL` is on its way to that thread, which then must serve nobody else.
    pub fn finish(&self) -> bool {
        self.running.swap(0, SeqCst) & DOOMED != 0
    }

    /// A `KILL QUERY` from before this point was meant for an earlier command.
    pub fn begin_command(&self) {
        self.interrupted.store(false, Release);
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupted.load(SeqCst)
    }

    /// Stops the session's statement if it has not been sent yet. If it has, returns the server and
    /// thread that are running it, to be killed.
    pub fn doom(&self) -> Option<Running> {
        self.interrupted.store(true, SeqCst);
        self.waker.wake_by_ref();
        let doom = |running| (running & RUNNING != 0).then_some(running | DOOMED);
        let running = self.running.fetch_update(SeqCst, SeqCst, doom).ok()?;
        Some(Running {
            server: server_of(running),
            term: (running >> 48) as u8,
            thread: running as u32,
        })
    }

    pub fn close(&self) {
        self.closed.store(true, SeqCst);
        self.waker.wake_by_ref();
    }

    /// Closes a session that has been idle for longer than its `wait_timeout`.
    pub fn time_out(&self) {
        self.timed_out.store(true, SeqCst);
        self.close();
    }

    pub fn has_timed_out(&self) -> bool {
        self.timed_out.load(SeqCst)
    }

    pub fn is_closed(&self) -> bool {
        self.closed.load(SeqCst)
    }

    /// Whether it is to end as soon as it is between transactions.
    pub fn is_dismissed(&self) -> bool {
        self.dismissed.load(SeqCst)
    }

    /// Asks the session to give up the connections on which it lingers.
    pub fn evict(&self) {
        self.evicted.store(true, SeqCst);
        self.waker.wake_by_ref();
    }

    pub fn take_eviction(&self) -> bool {
        self.evicted.swap(false, SeqCst)
    }

    /// Has the session closed if nothing changes this in so long.
    pub fn set_timeout(&self, timeout: Option<Duration>) {
        self.deadline.store(timeout.map_or(0, |timeout| UNDATED | millis(timeout)), Relaxed);
    }

    /// The first look at a timeout starts it, which saves each command a reading of the clock.
    fn is_overdue(&self, now: Moment) -> bool {
        let now = millis(now.since(Moment::NEVER));
        let date = |own| (own & UNDATED != 0).then(|| now + 1 + (own & !UNDATED));
        let dated = self.deadline.fetch_update(Relaxed, Relaxed, date).err();
        dated.is_some_and(|deadline| deadline != 0 && deadline < now)
    }
}

fn millis(duration: Duration) -> u64 {
    duration.as_secs().min(u32::MAX.into()) * 1000 + u64::from(duration.subsec_millis())
}

fn server_of(running: u64) -> usize {
    (running >> 32) as u16 as usize
}

#[derive(Default)]
pub struct Registry(Mutex<Sessions>);

#[derive(Default)]
struct Sessions {
    by_id: HashMap<u32, Arc<Handle>>,
    last_id: u32,
    is_stopping: bool,
}

/// A session's place in the registry, until this is dropped.
pub struct Entry<'a> {
    pub handle: Arc<Handle>,
    registry: &'a Registry,
}

impl Registry {
    pub fn enter(&self, waker: Waker) -> Entry<'_> {
        let sessions = &mut *self.0.lock();
        let mut id = sessions.last_id + 1;
        while !IDS.contains(&id) || sessions.by_id.contains_key(&id) {
            id = if IDS.contains(&id) { id + 1 } else { IDS.start };
        }
        sessions.last_id = id;
        let handle = Arc::new(Handle {
            id,
            user: NO_USER.into(),
            running: 0.into(),
            closed: false.into(),
            timed_out: false.into(),
            interrupted: false.into(),
            evicted: false.into(),
            dismissed: sessions.is_stopping.into(),
            deadline: 0.into(),
            waker,
        });
        sessions.by_id.insert(id, handle.clone());
        Entry { handle, registry: self }
    }

    pub fn find(&self, id: u64) -> Option<Arc<Handle>> {
        self.0.lock().by_id.get(&id.try_into().ok()?).cloned()
    }

    pub fn count(&self) -> usize {
        self.0.lock().by_id.len()
    }

    /// Has the sessions that are waiting for `server` look at its state again.
    pub fn wake_those_on(&self, server: usize) {
        for handle in self.0.lock().by_id.values().filter(|handle| handle.is_on(server)) {
            handle.waker.wake_by_ref();
        }
    }

    /// How many statements are running, by place.
    pub fn count_running(&self) -> [usize; PLACES] {
        let mut counts = [0; PLACES];
        for handle in self.0.lock().by_id.values() {
            let running = handle.running.load(SeqCst);
            if let Some(count) = counts.get_mut(server_of(running)) {
                *count += usize::from(running != 0);
            }
        }
        counts
    }

    pub fn close_users(&self, is_removed: impl Fn(usize) -> bool) {
        let sessions = self.0.lock();
        let removed = sessions.by_id.values().filter(|own| own.user().is_some_and(&is_removed));
        removed.for_each(|handle| handle.close());
    }

    /// Has every session end once its statement and its transaction have.
    pub fn dismiss_all(&self) {
        let mut sessions = self.0.lock();
        sessions.is_stopping = true;
        for handle in sessions.by_id.values() {
            handle.dismissed.store(true, SeqCst);
            handle.closed.fetch_or(handle.user().is_none(), SeqCst);
            handle.waker.wake_by_ref();
        }
    }

    pub fn is_stopping(&self) -> bool {
        self.0.lock().is_stopping
    }

    pub fn close_overdue(&self, now: Moment) {
        let sessions = self.0.lock();
        sessions.by_id.values().filter(|own| own.is_overdue(now)).for_each(|own| own.time_out());
    }
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        self.registry.0.lock().by_id.remove(&self.handle.id);
    }
}
