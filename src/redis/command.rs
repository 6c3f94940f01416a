//! The commands that the port knows.

use std::ops::RangeInclusive;

use super::decoder::{MOST_WORDS, Request};
use super::replies::quoted;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Command {
    Bloom(Bloom),
    Auth,
    Hello,
    Ping,
    Echo,
    Select,
    Client,
    Info,
    /// `COMMAND`.
    List,
    Config,
    Multi,
    Exec,
    Discard,
    Quit,
}

/// Those that name a filter.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bloom {
    Exists,
    ExistsEach,
    Info,
    Card,
}

/// Each with its name, and how many words it may have with that.
pub const COMMANDS: &[(&str, RangeInclusive<usize>, Command)] = &[
    ("bf.exists", 3..=3, Command::Bloom(Bloom::Exists)),
    ("bf.mexists", 3..=MOST_WORDS, Command::Bloom(Bloom::ExistsEach)),
    ("bf.info", 2..=3, Command::Bloom(Bloom::Info)),
    ("bf.card", 2..=2, Command::Bloom(Bloom::Card)),
    ("auth", 2..=3, Command::Auth),
    ("hello", 1..=7, Command::Hello),
    ("ping", 1..=2, Command::Ping),
    ("echo", 2..=2, Command::Echo),
    ("select", 2..=2, Command::Select),
    ("client", 2..=64, Command::Client),
    ("info", 1..=64, Command::Info),
    ("command", 1..=64, Command::List),
    ("config", 2..=64, Command::Config),
    ("multi", 1..=1, Command::Multi),
    ("exec", 1..=1, Command::Exec),
    ("discard", 1..=1, Command::Discard),
    ("quit", 1..=64, Command::Quit),
];

const WRITERS: &[&str] = &["bf.add", "bf.madd", "bf.insert", "bf.reserve", "bf.loadchunk"];

pub fn is(word: &[u8], name: &str) -> bool {
    word.eq_ignore_ascii_case(name.as_bytes())
}

impl Command {
    /// Or the error to reply with.
    pub fn of(request: Request<'_>) -> Result<Self, String> {
        let word = request.word(0);
        match COMMANDS.iter().find(|(name, ..)| is(word, name)) {
            Some((_, words, command)) if words.contains(&request.count()) => Ok(*command),
            Some((name, ..)) => Err(format!("ERR wrong number of arguments for '{name}' command")),
            None if WRITERS.iter().any(|name| is(word, name)) => {
                Err("ERR keys come from the table: insert a row to add one, and list a [[filter]] \
                     in Sluice's configuration to create a filter"
                    .into())
            }
            None => Err(format!(
                "ERR unknown command {}: Sluice answers BF.EXISTS, BF.MEXISTS, BF.INFO and BF.CARD",
                quoted(word)
            )),
        }
    }
}

/// Clients know it by its first words, and go on without what they asked for.
pub fn unknown_subcommand(request: Request<'_>) -> String {
    format!("ERR unknown subcommand {}, or the wrong arguments for it", quoted(request.word(1)))
}
