//! Follows a Sluice's log, for what its clients cannot see. It needs each routing decision there.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::sync::{Mutex, MutexGuard};

/// A task has died, or the tripwire has found a false miss.
const ALARMS: [&str; 2] = ["panicked", "THE FILTER HID A ROW"];

pub struct Journal(Mutex<Reader>);

struct Reader {
    log: BufReader<File>,
    /// As much of the next line as has been written.
    line: String,
    tally: Tally,
}

#[derive(Default, Clone)]
pub struct Tally {
    /// By client.
    pub stopped_lookups: HashMap<u32, usize>,
    pub promotions: usize,
    pub alarms: Vec<String>,
}

impl Journal {
    pub fn open(path: &Path) -> Journal {
        let log = BufReader::new(File::open(path).unwrap());
        Journal(Mutex::new(Reader { log, line: String::new(), tally: Tally::default() }))
    }

    /// Of all that has been logged so far.
    pub fn tally(&self) -> Tally {
        self.read_on().tally.clone()
    }

    /// Takes one client's out of the tally.
    pub fn take_stopped_lookups(&self, client: u32) -> usize {
        self.read_on().tally.stopped_lookups.remove(&client).unwrap_or(0)
    }

    fn read_on(&self) -> MutexGuard<'_, Reader> {
        let mut reader = self.0.lock().unwrap();
        let Reader { log, line, tally } = &mut *reader;
        while log.read_line(line).unwrap() > 0 && line.ends_with('\n') {
            tally.count(line);
            line.clear();
        }
        reader
    }
}

impl Tally {
    fn count(&mut self, line: &str) {
        if line.contains("reason=\"filter\"") {
            let client = line.split(' ').find_map(|field| field.strip_prefix("client="));
            *self.stopped_lookups.entry(client.unwrap().parse().unwrap()).or_default() += 1;
        }
        self.promotions += usize::from(line.contains("now gets the writes"));
        if ALARMS.iter().any(|alarm| line.contains(alarm)) {
            self.alarms.push(line.to_owned());
        }
    }
}
