//! Who may use the port.

use std::net::SocketAddr;

use crate::config::{Redis, Secret};

#[derive(Debug, Clone, PartialEq)]
pub enum Access {
    Open,
    Password(Secret),
    /// Only a restart stops listening, so until then every client is refused.
    Closed,
}

impl Access {
    /// `bound` is where the port really listens. After a reload, the file may say otherwise.
    pub fn of(bound: SocketAddr, section: Option<&Redis>) -> Self {
        match section.map(|section| &section.password) {
            Some(Some(password)) => Self::Password(password.clone()),
            Some(None) if bound.ip().is_loopback() => Self::Open,
            _ => Self::Closed,
        }
    }

    /// As in a Redis with `requirepass`, the one user is `default`.
    pub fn admits(&self, user: &[u8], password: &[u8]) -> bool {
        let is_right = match self {
            Self::Open => true,
            Self::Password(own) => own.matches(password),
            Self::Closed => false,
        };
        is_right && user == b"default"
    }
}
