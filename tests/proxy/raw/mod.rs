//! A packet-level client, and a stage on which to compare Sluice with the primary itself.

mod client;
mod handshake;
mod reply;
mod script;
mod stage;
mod statement;

pub use client::Client;
pub use handshake::{Login, NATIVE, SHA2};
pub use mysql_common::constants::{CapabilityFlags as Caps, StatusFlags as Status};
pub use reply::{Expect, Reply};
pub use script::play;
pub use stage::{SLUICE, Stage, TIGHT, compare, compare_with, private, through};
pub use statement::Param::{Double, Int, Long, Null, Text};

/// The longest payload of one packet.
pub const FULL_PACKET: usize = 0xff_ffff;

/// The first byte of each command.
pub mod com {
    pub const QUIT: u8 = 0x01;
    pub const INIT_DB: u8 = 0x02;
    pub const QUERY: u8 = 0x03;
    pub const FIELD_LIST: u8 = 0x04;
    pub const STATISTICS: u8 = 0x09;
    pub const PROCESS_KILL: u8 = 0x0c;
    pub const PING: u8 = 0x0e;
    pub const CHANGE_USER: u8 = 0x11;
    pub const BINLOG_DUMP: u8 = 0x12;
    pub const PREPARE: u8 = 0x16;
    pub const EXECUTE: u8 = 0x17;
    pub const LONG_DATA: u8 = 0x18;
    pub const CLOSE: u8 = 0x19;
    pub const RESET_STATEMENT: u8 = 0x1a;
    pub const SET_OPTION: u8 = 0x1b;
    pub const FETCH: u8 = 0x1c;
    pub const RESET: u8 = 0x1f;
    pub const BULK_EXECUTE: u8 = 0xfa;
}
