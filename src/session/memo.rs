//! The primary's replies to commands that every client repeats, such as a driver's opening
//! statements, so that repeating them costs no round trip.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::RwLock;

use super::leftovers::SavedWarnings;
use crate::pool::{Profile, Settings};

const MOST_BYTES: usize = 32 << 20;
const LARGEST_ENTRY: usize = 64 << 10;
/// Roughly what the maps and a set of variables add to an entry.
const OVERHEAD: usize = 2048;

/// Who asks. Equal askers get equal replies.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Asker {
    pub profile: Profile,
    pub settings: Settings,
}

pub struct Remembered {
    pub reply: Box<[u8]>,
    pub settings_after: Settings,
    pub warnings: Option<Arc<SavedWarnings>>,
}

#[derive(Default)]
pub struct Memo(RwLock<Entries>);

type ByCommand = HashMap<Box<[u8]>, Arc<Remembered>>;

#[derive(Default)]
struct Entries {
    /// Of the view that all of them hold for.
    version: u64,
    by_asker: HashMap<Asker, ByCommand>,
    bytes: usize,
}

impl Memo {
    pub fn get(&self, version: u64, asker: &Asker, command: &[u8]) -> Option<Arc<Remembered>> {
        let entries = self.0.read();
        entries.by_asker.get(asker).filter(|_| entries.version == version)?.get(command).cloned()
    }

    /// `version` is that of the view from before the command was sent.
    pub fn insert(&self, version: u64, asker: Asker, command: &[u8], entry: Remembered) {
        let warnings = entry.warnings.iter().flat_map(|saved| &saved.shown.rows);
        let texts: usize =
            warnings.flatten().flatten().map(|text| text.len() + size_of_val(text)).sum();
        let size = command.len() + entry.reply.len() + texts + OVERHEAD;
        let mut entries = self.0.write();
        if size > LARGEST_ENTRY || version < entries.version {
            return;
        }
        if version > entries.version || entries.bytes + size > MOST_BYTES {
            *entries = Entries { version, ..Entries::default() };
        }
        entries.bytes += size;
        entries.by_asker.entry(asker).or_default().insert(command.into(), Arc::new(entry));
    }
}
