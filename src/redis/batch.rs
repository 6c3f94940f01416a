//! The requests that one read has completed. They share a judgement of each filter's freshness,
//! and take turns with the thread's other clients.

use crate::filter::{Directory, Inquiry};
use crate::route::Moment;

/// The work between two turns of the other clients, in bytes: some hundreds of keys.
const TURN: usize = 32 << 10;
/// What a key or a command costs apart from its bytes.
const OVERHEAD: usize = 48;

pub struct Batch<'a> {
    directory: &'a Directory,
    arrival: Moment,
    inquiries: Vec<Inquiry<'a>>,
}

impl<'a> Batch<'a> {
    /// `arrival` is no earlier than the last of its bytes, and `directory` was current after that.
    pub fn new(directory: &'a Directory, arrival: Moment) -> Self {
        Self { directory, arrival, inquiries: Vec::new() }
    }

    pub fn filter(&mut self, name: &[u8]) -> Option<&mut Inquiry<'a>> {
        if let Some(at) = self.inquiries.iter().position(|own| own.name().as_bytes() == name) {
            return self.inquiries.get_mut(at);
        }
        self.inquiries.push(self.directory.inquire(name, self.arrival)?);
        self.inquiries.last_mut()
    }
}

/// The work that a client has caused since it last gave way.
#[derive(Default)]
pub struct Pace(usize);

impl Pace {
    pub async fn spend(&mut self, bytes: usize) {
        self.0 += OVERHEAD + bytes;
        if self.0 >= TURN {
            self.0 = 0;
            tokio::task::yield_now().await;
        }
    }
}
