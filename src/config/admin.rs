//! `[admin]` by itself, for those who talk to a running Sluice. They may lack the other sections'
//! secrets, and the rest of the file may be half edited.

use std::net::SocketAddr;
use std::path::Path;

use toml::de::DeTable;

use super::document::{Source, Table, Value};
use super::error::Result;
use super::model::Secret;
use super::{address, secret, syntax};

const PORT: u16 = 6034;

#[derive(Debug)]
pub struct AdminSection {
    pub listen: SocketAddr,
    /// An error here matters only to a request that turns out to need the token.
    pub token: Result<Option<Secret>>,
}

impl AdminSection {
    pub fn load(path: &Path) -> Result<Self> {
        Self::parse(&super::read(path)?, path)
    }

    pub(super) fn parse(text: &str, path: &Path) -> Result<Self> {
        let source = Source { text, path };
        let error = match syntax::parse(source) {
            Ok(tree) => return section(source, &tree),
            Err(error) => error,
        };
        match section(source, DeTable::parse_recoverable(text).0.get_ref()) {
            Ok(whole @ Self { token: Ok(Some(_)), .. }) => Ok(whole),
            // The token may be on the line that could not be read.
            Ok(Self { listen, .. }) => Ok(Self { listen, token: Err(error) }),
            Err(_) => Err(error),
        }
    }
}

fn section(source: Source<'_>, tree: &DeTable<'_>) -> Result<AdminSection> {
    let root = Table::unchecked_root(source, tree);
    let wanted = r#"[admin], with listen = "127.0.0.1:6034", and restart Sluice"#;
    let table = root.section("admin")?.ok_or_else(|| root.missing("admin", wanted))?;
    Ok(AdminSection { listen: listen(&table)?.1, token: table.optional("token", secret::token) })
}

pub(super) fn listen<'a>(table: &Table<'a>) -> Result<(Value<'a>, SocketAddr)> {
    let value = table.required("listen", r#""127.0.0.1:6034""#)?;
    address::listener(&value, PORT).map(|address| (value, address))
}
