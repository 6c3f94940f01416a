//! The steps of a schedule, and their text form: one `client: command` on each line.
//!
//! | Command | Meaning |
//! |---|---|
//! | `SQL` | `COM_QUERY` |
//! | `binary SQL` | prepares, executes and closes |
//! | `concurrent SQL` | every connected client that may sends this read before any reply is read |
//! | `prepare SLOT SQL`, `close SLOT`, `reset_statement SLOT` | manage the statement in `SLOT` |
//! | `execute SLOT VALUE`, `cursor SLOT VALUE` | execute it with `VALUE` for each parameter |
//! | `execute_untyped SLOT` | executes it with the previous values, and sends no types |
//! | `fetch SLOT ROW_COUNT` | `COM_STMT_FETCH` |
//! | `ping`, `reset`, `init_db SCHEMA`, `field_list TABLE`, `multi_statements on\|off` | other commands |
//! | `connect USER SCHEMA COLLATION`, `change_user USER SCHEMA COLLATION` | `-` is no schema |
//! | `quit`, `abort` | disconnect, with or without `COM_QUIT` |
//! | `capabilities NAME..` | additional capability flags for all later connections |
//! | `stall_replicas`, `resume_replicas`, `sync_replicas` | control the replicas' appliers |
//!
//! A client that is not connected connects as `app` before its next command.

use std::fmt;

use sluice_lab::{APP, Account, SCHEMA};

use crate::raw::Caps;

pub const CLIENT_NAMES: [&str; 4] = ["a", "b", "c", "d"];
/// Has no write privilege on permanent tables.
pub const GUEST: Account = Account { user: "guest", password: "guest-secret" };

#[derive(Debug, Clone)]
pub struct Step {
    pub client_index: usize,
    pub command: Command,
    pub text: String,
}

#[derive(Debug, Clone)]
pub enum Command {
    Query(String),
    Binary(String),
    Concurrent(String),
    Prepare { slot: usize, sql: String },
    Execute { slot: usize, value: String, opens_cursor: bool },
    ExecuteUntyped { slot: usize },
    Fetch { slot: usize, row_count: u32 },
    Close { slot: usize },
    ResetStatement { slot: usize },
    Ping,
    Reset,
    InitDb(String),
    FieldList(String),
    MultiStatements(bool),
    Connect(LoginOptions),
    ChangeUser(LoginOptions),
    Disconnect { sends_quit: bool },
    Capabilities(Caps),
    Replicas(ReplicaAction),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ReplicaAction {
    Stall,
    Resume,
    /// Resumes them, and waits until Sluice knows that they have applied every write.
    Sync,
}

#[derive(Debug, Clone, Copy)]
pub struct LoginOptions {
    pub account: Account,
    pub schema: &'static str,
    pub collation: u8,
}

impl LoginOptions {
    /// Both servers have collation 45, `utf8mb4_general_ci`.
    pub const DEFAULT: Self = Self { account: APP, schema: SCHEMA, collation: 45 };

    fn parse(text: &str) -> Self {
        let words: Vec<_> = text.split(' ').collect();
        let [user, schema, collation] = words[..] else { panic!("invalid login options: {text}") };
        Self {
            account: if user == GUEST.user { GUEST } else { APP },
            schema: [SCHEMA, "archive"].into_iter().find(|name| *name == schema).unwrap_or(""),
            collation: collation.parse().unwrap(),
        }
    }
}

impl Step {
    pub fn new(client_index: usize, text: &str) -> Self {
        Self { client_index, command: Command::parse(text), text: text.into() }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", CLIENT_NAMES[self.client_index], self.text)
    }
}

impl Command {
    fn parse(text: &str) -> Self {
        let (keyword, arguments) = text.split_once(' ').unwrap_or((text, ""));
        let (slot, operand) = arguments.split_once(' ').unwrap_or((arguments, ""));
        let parse_slot = || slot.parse().unwrap_or_else(|_| panic!("invalid slot in: {text}"));
        match keyword {
            "binary" => Self::Binary(arguments.into()),
            "concurrent" => Self::Concurrent(arguments.into()),
            "prepare" => Self::Prepare { slot: parse_slot(), sql: operand.into() },
            "execute" | "cursor" => Self::Execute {
                slot: parse_slot(),
                value: operand.into(),
                opens_cursor: keyword == "cursor",
            },
            "execute_untyped" => Self::ExecuteUntyped { slot: parse_slot() },
            "fetch" => Self::Fetch { slot: parse_slot(), row_count: operand.parse().unwrap() },
            "close" => Self::Close { slot: parse_slot() },
            "reset_statement" => Self::ResetStatement { slot: parse_slot() },
            "ping" => Self::Ping,
            "reset" => Self::Reset,
            "init_db" => Self::InitDb(arguments.into()),
            "field_list" => Self::FieldList(arguments.into()),
            "multi_statements" => Self::MultiStatements(arguments == "on"),
            "connect" => Self::Connect(LoginOptions::parse(arguments)),
            "change_user" => Self::ChangeUser(LoginOptions::parse(arguments)),
            "quit" | "abort" => Self::Disconnect { sends_quit: keyword == "quit" },
            "capabilities" => {
                let parse_flag = |name| Caps::from_name(&format!("CLIENT_{name}")).unwrap();
                Self::Capabilities(arguments.split_whitespace().map(parse_flag).collect())
            }
            "stall_replicas" => Self::Replicas(ReplicaAction::Stall),
            "resume_replicas" => Self::Replicas(ReplicaAction::Resume),
            "sync_replicas" => Self::Replicas(ReplicaAction::Sync),
            _ => Self::Query(text.into()),
        }
    }
}

pub fn parse_schedule(text: &str) -> Vec<Step> {
    let parse_step = |line: &str| {
        let (name, command) = line.split_once(": ")?;
        Some(Step::new(CLIENT_NAMES.iter().position(|known| *known == name)?, command))
    };
    (text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')))
        .map(|line| parse_step(line).unwrap_or_else(|| panic!("invalid step: {line}")))
        .collect()
}

pub fn format_schedule(steps: &[Step]) -> String {
    steps.iter().map(|step| format!("    {step}\n")).collect()
}
