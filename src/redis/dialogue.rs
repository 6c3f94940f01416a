//! One client's state, and the replies to all commands that name no filter.

use super::command::{Bloom, Command, is, unknown_subcommand};
use super::decoder::{Fault, LONGEST_INLINE, LONGEST_REQUEST, MOST_WORDS, Request};
use super::replies::{Replies, quoted};
use super::{Access, introspection};

/// All that a client may send until it has given the password.
const BYTES_BEFORE_LOGIN: usize = 16 << 10;
/// What a request takes from that at least, which limits guesses and the replies that pile up.
const LEAST_CHARGE: usize = 128;
const LONGEST_NAME: usize = 1 << 10;
const NO_AUTH: &str = "NOAUTH Authentication required.";

/// What is left to do for a request.
#[derive(Debug, PartialEq, Eq)]
pub enum Next {
    Nothing,
    Ask(Bloom),
    /// The requests of a transaction, each of which is to be heard again.
    Replay(Vec<u8>),
    Close,
}

#[derive(Default)]
struct Transaction {
    requests: Vec<u8>,
    count: usize,
    has_failed: bool,
}

pub struct Dialogue {
    id: i64,
    /// The bytes that it may still send, until it has logged in.
    allowance: Option<usize>,
    has_failed_login: bool,
    name: Vec<u8>,
    transaction: Option<Transaction>,
}

impl Dialogue {
    pub fn new(id: i64, access: &Access) -> Self {
        let allowance = (*access != Access::Open).then_some(BYTES_BEFORE_LOGIN);
        Self { id, allowance, has_failed_login: false, name: Vec::new(), transaction: None }
    }

    pub fn is_logged_in(&self) -> bool {
        self.allowance.is_none()
    }

    /// Whether a password was rejected since the last call.
    pub fn take_failed_login(&mut self) -> bool {
        std::mem::take(&mut self.has_failed_login)
    }

    /// The most bytes that the next request may have.
    pub fn longest(&self) -> usize {
        self.allowance.unwrap_or(LONGEST_REQUEST)
    }

    /// The last reply to a client whose bytes cannot be read on.
    pub fn refuse(&self, fault: Fault, out: &mut Replies) {
        match fault {
            Fault::Http => {}
            Fault::Malformed(why) => out.error(&format!("ERR Protocol error: {why}")),
            Fault::TooLong if self.is_logged_in() => out.error(&format!(
                "ERR Protocol error: a command may have {} MiB and {MOST_WORDS} words, or inline \
                 {} KiB",
                LONGEST_REQUEST >> 20,
                LONGEST_INLINE >> 10
            )),
            Fault::TooLong => {
                let commands = BYTES_BEFORE_LOGIN / LEAST_CHARGE;
                out.error(&format!("{NO_AUTH} It must come within {commands} commands and {BYTES_BEFORE_LOGIN} bytes."));
            }
        }
    }

    pub fn hear(&mut self, request: Request<'_>, access: &Access, out: &mut Replies) -> Next {
        if let Some(allowance) = &mut self.allowance {
            *allowance = allowance.saturating_sub(request.bytes.len().max(LEAST_CHARGE));
        }
        if request.count() == 0 {
            return Next::Nothing;
        }
        let outcome = match Command::of(request) {
            Ok(Command::Multi) if self.transaction.is_some() => {
                out.error("ERR MULTI calls can not be nested");
                Ok(Next::Nothing)
            }
            Ok(command) => self.run(command, request, access, out),
            Err(error) => Err(error),
        };
        outcome.unwrap_or_else(|error| {
            if let Some(transaction) = &mut self.transaction {
                *transaction = Transaction { has_failed: true, ..Transaction::default() };
            }
            out.error(&error);
            Next::Nothing
        })
    }

    fn run(
        &mut self,
        command: Command,
        request: Request<'_>,
        access: &Access,
        out: &mut Replies,
    ) -> Result<Next, String> {
        use Command::*;
        if !self.is_logged_in() && !matches!(command, Auth | Hello | Quit) {
            return Err(NO_AUTH.into());
        }
        if let Some(transaction) = &mut self.transaction
            && !matches!(command, Exec | Discard | Quit)
        {
            transaction.queue(request)?;
            out.status("QUEUED");
            return Ok(Next::Nothing);
        }
        match command {
            Bloom(command) => return Ok(Next::Ask(command)),
            Auth => self.auth(request, access, out)?,
            Hello => self.hello(request, access, out)?,
            Ping if request.count() == 1 => out.status("PONG"),
            Ping | Echo => out.string(request.word(1)),
            // Every database has the same filters, so a client can keep its cache's settings.
            Select if number(request.word(1)).is_some() => out.status("OK"),
            Select => return Err("ERR DB index is out of range".into()),
            Client => self.client(request, out)?,
            Info => introspection::info(request, out),
            List => introspection::commands(request, out)?,
            Config => introspection::config(request, out)?,
            Multi => {
                self.transaction = Some(Transaction::default());
                out.status("OK");
            }
            Exec => {
                let transaction = self.transaction.take().ok_or("ERR EXEC without MULTI")?;
                if transaction.has_failed {
                    return Err(
                        "EXECABORT Transaction discarded because of previous errors.".into()
                    );
                }
                out.array(transaction.count);
                return Ok(Next::Replay(transaction.requests));
            }
            Discard => {
                self.transaction.take().ok_or("ERR DISCARD without MULTI")?;
                out.status("OK");
            }
            Quit => {
                out.status("OK");
                return Ok(Next::Close);
            }
        }
        Ok(Next::Nothing)
    }

    fn auth(
        &mut self,
        request: Request<'_>,
        access: &Access,
        out: &mut Replies,
    ) -> Result<(), String> {
        match request.count() {
            2 if *access == Access::Open => {
                return Err("ERR AUTH <password> called without any password configured for the \
                            default user"
                    .into());
            }
            2 => self.log_in(b"default", request.word(1), access)?,
            _ => self.log_in(request.word(1), request.word(2), access)?,
        }
        out.status("OK");
        Ok(())
    }

    fn log_in(&mut self, user: &[u8], password: &[u8], access: &Access) -> Result<(), String> {
        if !access.admits(user, password) {
            metrics::counter!("sluice_logins_refused_total").increment(1);
            self.has_failed_login = true;
            return Err("WRONGPASS invalid username-password pair or user is disabled.".into());
        }
        self.allowance = None;
        Ok(())
    }

    fn hello(
        &mut self,
        request: Request<'_>,
        access: &Access,
        out: &mut Replies,
    ) -> Result<(), String> {
        let is_resp3 = match request.words_from(1).next().map(number) {
            None => out.is_resp3,
            Some(Some(version @ (2 | 3))) => version == 3,
            Some(_) => return Err("NOPROTO unsupported protocol version".into()),
        };
        let options: Vec<_> = request.words_from(2).collect();
        let (mut rest, mut login, mut name) = (&options[..], None, None);
        while let [option, values @ ..] = rest {
            match values {
                [user, password, more @ ..] if is(option, "auth") => {
                    (login, rest) = (Some((user, password)), more);
                }
                [own, more @ ..] if is(option, "setname") => (name, rest) = (Some(own), more),
                _ => return Err(format!("ERR Syntax error in HELLO option {}", quoted(option))),
            }
        }
        match login {
            Some((user, password)) => self.log_in(user, password, access)?,
            None if self.is_logged_in() => {}
            None => {
                return Err(format!("{NO_AUTH} Send AUTH first, or HELLO with its AUTH option."));
            }
        }
        name.map_or(Ok(()), |name| self.set_name(name))?;
        out.is_resp3 = is_resp3;
        introspection::hello(self.id, out);
        Ok(())
    }

    /// `TRACKING` is among those refused: nothing would tell a client to forget a cached 0.
    fn client(&mut self, request: Request<'_>, out: &mut Replies) -> Result<(), String> {
        match (request.count(), request.word(1)) {
            (2, word) if is(word, "id") => out.integer(self.id),
            (2, word) if is(word, "getname") && self.name.is_empty() => out.null(),
            (2, word) if is(word, "getname") => out.string(&self.name),
            (3, word) if is(word, "setname") => {
                self.set_name(request.word(2))?;
                out.status("OK");
            }
            (4, word) if is(word, "setinfo") => out.status("OK"),
            (3, word) if is(word, "no-evict") || is(word, "no-touch") => out.status("OK"),
            _ => return Err(unknown_subcommand(request)),
        }
        Ok(())
    }

    fn set_name(&mut self, name: &[u8]) -> Result<(), String> {
        if name.len() > LONGEST_NAME || !name.iter().all(u8::is_ascii_graphic) {
            return Err(format!(
                "ERR a client's name may have {LONGEST_NAME} ASCII letters, digits and signs"
            ));
        }
        self.name = name.into();
        Ok(())
    }
}

impl Transaction {
    fn queue(&mut self, request: Request<'_>) -> Result<(), String> {
        if self.requests.len() + request.bytes.len() > LONGEST_REQUEST {
            return Err(format!(
                "ERR a transaction may have {} MiB; send a pipeline without MULTI",
                LONGEST_REQUEST >> 20
            ));
        }
        self.requests.extend_from_slice(request.bytes);
        self.count += 1;
        Ok(())
    }
}

fn number(word: &[u8]) -> Option<u32> {
    str::from_utf8(word).ok()?.parse().ok()
}
