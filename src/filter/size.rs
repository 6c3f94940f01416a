//! How large a filter is made for a table.

/// No table reaches this, and fastbloom's arithmetic overflows further on.
const MOST_KEYS: u64 = 1 << 40;
const LEAST_ROOM: u64 = 10_000;
/// Up to this many keys, a filter has room for as many again.
const DOUBLED_UP_TO: u64 = 1_000_000;

#[derive(Debug, Clone, Copy)]
pub struct Size {
    pub capacity: u64,
    pub error_rate: f64,
    pub is_configured: bool,
}

impl Size {
    /// Has room for `expected` keys and some growth, or for `configured` if that is no fewer.
    pub fn new(expected: u64, configured: Option<u64>, error_rate: f64) -> Self {
        let configured = configured.filter(|&capacity| capacity >= expected);
        let capacity = configured.unwrap_or(expected.saturating_add(room(expected)));
        Self { capacity: capacity.min(MOST_KEYS), error_rate, is_configured: configured.is_some() }
    }

    pub fn bytes(self) -> u64 {
        fastbloom::optimal_size(self.capacity as usize, self.error_rate).div_ceil(64) as u64 * 8
    }

    /// Whether it holds so many keys, and would not be outgrown straight afterwards.
    pub fn suits(self, keys: u64) -> bool {
        let spare = if self.is_configured { 0 } else { room(keys) / 4 };
        keys.saturating_add(spare) <= self.capacity
    }
}

fn room(keys: u64) -> u64 {
    keys.clamp(LEAST_ROOM, DOUBLED_UP_TO).max(keys / 20)
}
