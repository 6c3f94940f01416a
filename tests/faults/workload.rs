//! Which clients there are, and what each chooses to do next.

use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::thread;
use std::time::Duration;

use sluice_lab::Random;

use crate::client::{Client, Style};
use crate::history::Key;
use crate::stage::Stage;
use crate::tables::{BUSY, COUNTERS, QUIET, TABLES};

/// No write gets a key this high.
const NEVER_WRITTEN: Key = 1 << 30;

#[derive(Clone, Copy)]
enum Role {
    /// Writes these tables, with up to that many milliseconds between writes.
    Writer([usize; 2], u64),
    Reader,
    /// Reads only quiet tables, and so goes on while the others wait for a primary.
    QuietReader,
}

/// Clients go to the Sluices in turn, so two Sluices each get every role.
const ROLES: [Role; 7] = [
    Role::Writer([COUNTERS; 2], 200),
    Role::Writer(BUSY, 200),
    Role::Writer(BUSY, 200),
    Role::Writer(QUIET, 1500),
    Role::Reader,
    Role::Reader,
    Role::QuietReader,
];

#[derive(Default)]
struct Shared {
    /// By table.
    next_keys: [AtomicU32; TABLES.len()],
    is_over: AtomicBool,
}

/// Ends the workload, also in a panic.
struct Ending<'a>(&'a Shared);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, SeqCst);
    }
}

/// Keeps the clients at work for as long as `play` takes.
pub fn during<T>(stage: &Stage, play: impl FnOnce() -> T) -> T {
    let (shared, mut seeds) = (&Shared::default(), Random(!stage.seed));
    thread::scope(|scope| {
        let _ending = Ending(shared);
        for (index, role) in ROLES.iter().flat_map(|role| [*role; 2]).enumerate() {
            let client = Client::new(stage, index % stage.sluices.len());
            let random = Random(seeds.bits());
            scope.spawn(move || Worker { client, random, shared }.run(role));
        }
        play()
    })
}

struct Worker<'a> {
    client: Client<'a>,
    random: Random,
    shared: &'a Shared,
}

impl Worker<'_> {
    fn run(mut self, role: Role) {
        while !self.shared.is_over.load(SeqCst) {
            if self.random.one_in(40) {
                self.client.log_out();
            }
            self.client.prepares = self.random.one_in(2);
            let longest_pause = match role {
                Role::Writer(tables, longest_pause) => {
                    let table = *self.random.pick(&tables);
                    self.write(table);
                    longest_pause
                }
                Role::Reader | Role::QuietReader => {
                    let is_quiet = matches!(role, Role::QuietReader) || self.random.one_in(2);
                    let busy = [BUSY[0], BUSY[1], COUNTERS, COUNTERS];
                    let table = *self.random.pick(if is_quiet { &QUIET[..] } else { &busy });
                    let keys = self.choose_keys(table);
                    self.read(table, keys);
                    120
                }
            };
            thread::sleep(Duration::from_millis(self.random.below(longest_pause)));
        }
    }

    fn write(&mut self, table: usize) {
        let key = self.shared.next_keys[table].fetch_add(1, SeqCst);
        // A miss that Sluice remembers must not outlive the write.
        if self.random.one_in(4) {
            self.client.look_up(table, key..key + 1);
        }
        let style = *self.random.pick(&Style::MIX);
        let rows = usize::from(style != Style::Autocommit) + 1 + self.random.below(2) as usize;
        // A slow write is more often under way when a fault strikes.
        let dawdle = if self.random.one_in(3) { self.random.below(40) } else { 0 };
        self.client.write(table, key, rows, style, Duration::from_millis(dawdle));
        // No read is more likely to be stale than this one.
        self.read(table, key..key + 1);
    }

    fn choose_keys(&mut self, table: usize) -> Range<Key> {
        let next = self.shared.next_keys[table].load(SeqCst);
        let length = *self.random.pick(&[1, 1, 3, 6]);
        let first = match self.random.below(8) {
            0 => self.random.below(u64::from(next) + 1) as Key,
            1 | 2 => NEVER_WRITTEN + self.random.below(1 << 20) as Key,
            // Around those that are being written just now.
            _ => (next + 1).saturating_sub(length + self.random.below(3) as Key),
        };
        first..first + length
    }

    fn read(&mut self, table: usize, keys: Range<Key>) {
        if table == COUNTERS || TABLES[table].ends_with("keys") && !self.random.one_in(4) {
            self.client.look_up(table, keys);
        } else {
            // What the primary has shown, no later read may lack.
            self.client.scan(table, keys, self.random.one_in(8));
        }
    }
}
