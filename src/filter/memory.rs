//! The memory that all filters together may take, builds in progress included.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};

use bytesize::ByteSize;
use sysinfo::{MemoryRefreshKind, RefreshKind, System};
use tokio::sync::Notify;

use super::Trouble;
use super::size::Size;

/// For a system that does not say how much it has.
const ASSUMED_DEFAULT: u64 = 1 << 30;

/// The machine's memory, or the container's if that is less.
static INSTALLED: LazyLock<Option<u64>> = LazyLock::new(|| {
    let ram = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
    let system = System::new_with_specifics(ram);
    let total = Some(system.total_memory()).filter(|&total| total > 0)?;
    Some(system.cgroup_limits().map_or(total, |limits| limits.total_memory.min(total)))
});

#[derive(Default)]
pub struct Memory {
    claimed: AtomicU64,
    /// Notified when a claim ends, and on a reload, which may have changed the limit.
    pub(super) changed: Notify,
}

/// Counts against the limit until it is dropped.
pub struct Claim {
    memory: Arc<Memory>,
    bytes: u64,
}

/// The limit that this `filter_memory` gives. To ask for more than there is would end the process.
pub fn limit(configured: Option<u64>) -> u64 {
    match configured {
        Some(bytes) => bytes.min(INSTALLED.unwrap_or(bytes)),
        None => INSTALLED.map_or(ASSUMED_DEFAULT, |installed| installed / 2),
    }
}

impl Memory {
    /// `configured` is `filter_memory`.
    pub fn claim(self: &Arc<Self>, size: Size, configured: Option<u64>) -> Result<Claim, Trouble> {
        let (bytes, limit) = (size.bytes(), limit(configured));
        let add = |claimed: u64| claimed.checked_add(bytes).filter(|&sum| sum <= limit);
        match self.claimed.fetch_update(SeqCst, SeqCst, add) {
            Ok(_) => Ok(Claim { memory: self.clone(), bytes }),
            Err(claimed) => Err(refusal(size, claimed, configured)),
        }
    }

    /// Whether it could be claimed if `freed` bytes were given up first.
    pub(super) fn would_fit(&self, size: Size, freed: u64, configured: Option<u64>) -> bool {
        self.claimed.load(SeqCst).saturating_sub(freed) + size.bytes() <= limit(configured)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.memory.claimed.fetch_sub(self.bytes, SeqCst);
        self.memory.changed.notify_waiters();
    }
}

fn refusal(size: Size, claimed: u64, configured: Option<u64>) -> Trouble {
    let (needed, limit) = (ByteSize(size.bytes()), ByteSize(limit(configured)));
    let beside = match claimed {
        0 => String::new(),
        _ => format!(", beside the {} that filters already take", ByteSize(claimed)),
    };
    let total = claimed + size.bytes();
    let obstacle = match *INSTALLED {
        Some(installed) if total > installed => {
            format!("Sluice's machine has {}; add memory", ByteSize(installed))
        }
        _ => format!(
            "filter_memory is {limit}{}; set it to \"{}MiB\" or more",
            if configured.is_none() { " by default" } else { "" },
            total.div_ceil(1 << 20)
        ),
    };
    let or_lower = if size.is_configured { ", or lower capacity" } else { "" };
    Trouble::Unfit(format!(
        "it needs {needed} for {} keys{beside}, and {obstacle}, or raise error_rate{or_lower}",
        size.capacity
    ))
}
