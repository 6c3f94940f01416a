//! A throwaway primary with replicas on loopback, and a Sluice in front of it.
//!
//! Tests start with [`Lab`]. Whatever goes wrong here is a panic, so a test fails and never skips.
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `MYSQLD` | the server program | `mysqld` or `mariadbd`, on `PATH` or in `/usr/sbin` |
//! | `LAB_GTID` | `on`, or `off` to replicate by file and position | `on` |
//! | `LAB_BINLOG_FORMAT` | `ROW`, `STATEMENT` or `MIXED` | `ROW` |
//! | `SLUICE_SEED` | repeats the choices of a random test | new each time |
//! | `SLUICE_LOG` | what the proxy logs | in tests, also each routing decision |

mod client;
mod cluster;
mod fixture;
mod mysqld;
mod port;
mod proxy;
mod random;
mod relay;
mod replication;
mod scratch;
mod server;
mod switchover;
mod wait;
mod watch;

pub use client::{APP, Account, MONITOR, Sql};
pub use cluster::{Cluster, Frozen, Options};
pub use fixture::{Lab, Lease, SCHEMA};
pub use mysql;
pub use mysqld::Mysqld;
pub use port::Port;
pub use proxy::Proxy;
pub use random::{Random, seed, setting};
pub use relay::Relay;
pub use replication::ReplicaStatus;
pub use rustix::process::Signal;
pub use scratch::{Process, Scratch};
pub use server::Server;
pub use switchover::Switchover;
pub use wait::{PATIENCE, wait_for};
pub use watch::Watch;
