//! `config.toml`, read into a validated [`Config`].
//!
//! The loader walks toml's tree of located values itself. The messages of toml and serde quote
//! the offending line or value, and any value might be a password in the wrong place.

mod address;
mod admin;
mod document;
mod error;
mod keys;
mod model;
mod pattern;
mod routing;
mod secret;
mod sections;
mod syntax;
mod table_name;
#[cfg(test)]
mod tests;
mod tls;

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

pub(crate) use address::server_address;
pub use admin::AdminSection;
use document::{Source, Table};
pub use error::ConfigError;
pub use model::*;
pub use pattern::TablePattern;

impl Config {
    pub fn load(path: &Path) -> Result<Config, ConfigError> {
        Config::parse(&read(path)?, path)
    }

    /// `path` names the file in errors, and relative paths in `text` start from its folder.
    ///
    /// ```
    /// # use sluice::config::Config;
    /// let error = Config::parse("threads = 0", "config.toml".as_ref()).unwrap_err();
    /// assert_eq!(
    ///     error.to_string(),
    ///     "config.toml:1: threads: expected a whole number from 1 to 1024"
    /// );
    /// ```
    pub fn parse(text: &str, path: &Path) -> Result<Config, ConfigError> {
        let source = Source { text, path };
        let tree = syntax::parse(source)?;
        sections::config(&Table::root(source, &tree)?, path)
    }
}

fn read(path: &Path) -> Result<String, ConfigError> {
    let bytes = fs::read(path).map_err(|error| {
        let advice = match error.kind() {
            ErrorKind::NotFound => "; name another with --config, or write one with sluice init",
            _ => "",
        };
        ConfigError::new(path, format!("cannot read the file: {error}{advice}"))
    })?;
    String::from_utf8(bytes).map_err(|error| {
        let offset = error.utf8_error().valid_up_to();
        ConfigError::new(path, syntax::SAVE_AS_UTF8).at(error.as_bytes(), offset)
    })
}
