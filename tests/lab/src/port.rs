//! Loopback ports that stay free while their server is down.

use std::hash::{BuildHasher, RandomState};
use std::net::{Ipv4Addr, TcpListener, UdpSocket};

/// A TCP port that no other lab, in this process or another, picks while this value lives.
pub struct Port {
    number: u16,
    /// Holding the UDP port of the same number is the reservation.
    _claim: UdpSocket,
}

impl Port {
    pub fn free() -> Port {
        let random = RandomState::new();
        // Below the range from which the kernel gives ports to outgoing connections.
        let mut candidates = (0..1000).map(|n| 12_000 + (random.hash_one(n) % 20_000) as u16);
        candidates.find_map(Port::claim).expect("no free port on 127.0.0.1")
    }

    /// `None` if it is in use.
    pub fn claim(number: u16) -> Option<Port> {
        let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
        TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
        Some(Port { number, _claim: claim })
    }

    pub fn number(&self) -> u16 {
        self.number
    }
}
