//! What clients see when servers fail or change roles, and when Sluice reloads, stops or is full.

mod divergence;
mod doubt;
mod limits;
mod primary;
mod reload;
mod stop;
mod switchover;

use sluice_lab::{Server, Sql};

use crate::raw::{Client, Login};

/// Sluice's own error when it has no primary.
const NO_PRIMARY: &str = "error 1105";

/// The value of `n` in `item`, read around Sluice.
fn stored(server: &Server) -> i64 {
    server.root().one("SELECT n FROM shop.item")
}

/// A client in the middle of a transaction that has set `n` in `table` to 7.
fn in_transaction(port: u16, table: &str) -> Client {
    let mut client = Login::app().connect(port);
    client.run("BEGIN");
    client.run(&format!("UPDATE {table} SET n = 7"));
    client
}

/// The configuration, less that replica.
fn without(config: &str, replica: &Server) -> String {
    let (name, address) = (replica.name(), replica.address());
    config.replace(&format!("[[replica]]\nname = \"{name}\"\naddress = \"{address}\"\n"), "")
}
