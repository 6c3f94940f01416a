//! The connections that one worker is opening, for reads that may wait to share one.

use std::cell::RefCell;
use std::collections::hash_map::Entry;
use std::rc::Rc;

use foldhash::HashMap;
use tokio::sync::Notify;

use super::Profile;

/// A server, and who logs in there.
type Key = (usize, Profile);

/// How many there are of each kind, and what tells that one has ended.
#[derive(Default)]
pub struct Openings(RefCell<HashMap<Key, (usize, Rc<Notify>)>>);

/// One of them, until this is dropped.
struct Opening<'a>(&'a Openings, Key);

impl Openings {
    pub(super) async fn during<T>(&self, key: Key, opening: impl Future<Output = T>) -> T {
        self.0.borrow_mut().entry(key).or_default().0 += 1;
        let _counted = Opening(self, key);
        opening.await
    }

    /// If there are any, what is notified when the next succeeds or fails.
    pub fn next_end(&self, key: Key) -> Option<Rc<Notify>> {
        Some(self.0.borrow().get(&key)?.1.clone())
    }
}

impl Drop for Opening<'_> {
    fn drop(&mut self) {
        if let Entry::Occupied(mut entry) = self.0.0.borrow_mut().entry(self.1) {
            let (count, ended) = entry.get_mut();
            ended.notify_waiters();
            *count -= 1;
            if *count == 0 {
                entry.remove();
            }
        }
    }
}
