//! Finds where a server's reply ends, looking only at the first bytes of each packet.

use super::packet::{self, HEADER, MAX_PAYLOAD, Malformed, Reader};
use super::{Capabilities, Status};

/// Enough for an OK packet's marker, two counts, status and warnings.
pub(super) const PEEK: usize = 23;
/// Warnings and status. An OK packet's is longer.
const CLASSIC_EOF_BODY: usize = 4;
/// It starts as an error with this number would.
pub(super) const PROGRESS_REPORT: [u8; 3] = [0xff; 3];

/// The kind of reply that a command gets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Expect {
    /// OKs and result sets, until one says that no more follow.
    Results,
    /// The same, but a cursor may stand in for the rows.
    Cursor,
    /// Packets up to an EOF: fetched rows, or a field list.
    Rows,
    Prepared,
    /// One packet of free text.
    Text,
}

/// What a reply said, apart from its rows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Outcome {
    /// From its last OK or EOF. An error carries none, so after one this may be out of date.
    pub status: Option<Status>,
    pub error: Option<u16>,
    pub warnings: u16,
    /// Whether a result before the last had warnings.
    pub has_earlier_warnings: bool,
    /// If it ended with an OK.
    pub affected: Option<u64>,
    /// The last one that was not 0.
    pub insert_id: u64,
    /// In its last complete result set.
    pub rows: Option<u64>,
    pub prepared: Option<Prepared>,
}

impl Outcome {
    /// Whether `SHOW WARNINGS` now has something to show.
    pub fn left_warnings(&self) -> bool {
        self.warnings > 0 || self.error.is_some()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Prepared {
    pub id: u32,
    pub parameters: u16,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    First,
    Columns { left: u64 },
    EndOfColumns,
    Rows { count: u64 },
    Definitions { left: u32 },
    WantsFile,
    Done,
}

#[derive(Debug)]
pub struct Reply {
    expect: Expect,
    classic_eof: bool,
    state: State,
    /// Bytes of the current packet that have not been passed over yet.
    unread: usize,
    /// Whether the next packet continues the current one.
    continued: bool,
    /// Whether these rows are a procedure's OUT parameters, after which an OK always comes.
    /// MySQL says so only in the EOF before them.
    out_parameters: bool,
    /// Of the error packet that it ends in, with the header.
    error_length: usize,
    /// The number that the next packet is given.
    pub sequence: u8,
    pub outcome: Outcome,
}

impl Reply {
    pub fn new(expect: Expect, capabilities: Capabilities, sequence: u8) -> Self {
        Self {
            expect,
            classic_eof: !capabilities.contains(Capabilities::CLIENT_DEPRECATE_EOF),
            state: if expect == Expect::Rows { State::Rows { count: 0 } } else { State::First },
            unread: 0,
            continued: false,
            out_parameters: false,
            error_length: 0,
            sequence,
            outcome: Outcome::default(),
        }
    }

    pub fn is_done(&self) -> bool {
        self.state == State::Done && self.between_packets()
    }

    /// Whether the server is waiting for the file of a `LOAD DATA LOCAL`.
    pub fn wants_file(&self) -> bool {
        self.state == State::WantsFile && self.between_packets()
    }

    /// In the result set that is being read, or else in the last.
    pub(super) fn rows_begun(&self) -> u64 {
        if let State::Rows { count } = self.state { count } else { self.outcome.rows.unwrap_or(0) }
    }

    /// How much of an error packet has been passed over.
    pub(super) fn error_bytes(&self) -> usize {
        self.error_length.saturating_sub(self.unread)
    }

    pub fn file_sent(&mut self) {
        self.state = State::First;
    }

    fn between_packets(&self) -> bool {
        self.unread == 0 && !self.continued
    }

    /// Passes over as much of `bytes` as belongs to the reply, and says how much that was. The rest
    /// must be offered again. Packets are renumbered, since the client's command and the one sent
    /// may differ in length.
    pub fn scan(&mut self, bytes: &mut [u8]) -> Result<usize, Malformed> {
        let mut at = 0;
        loop {
            let step = self.unread.min(bytes.len() - at);
            at += step;
            self.unread -= step;
            if self.unread > 0 || self.is_done() || self.wants_file() {
                return Ok(at);
            }
            let Some((length, _)) = packet::header(&bytes[at..]) else { return Ok(at) };
            if !self.continued {
                let Some(start) = bytes[at + HEADER..].get(..length.min(PEEK)) else {
                    return Ok(at);
                };
                self.state = self.next(start, length)?;
            }
            bytes[at + 3] = self.sequence;
            self.sequence = self.sequence.wrapping_add(1);
            self.continued = length == MAX_PAYLOAD;
            self.unread = length;
            at += HEADER;
        }
    }

    fn next(&mut self, start: &[u8], length: usize) -> Result<State, Malformed> {
        let mut body = Reader(start);
        let marker = body.u8()?;
        Ok(match (self.state, marker) {
            (state, _) if start.starts_with(&PROGRESS_REPORT) => state,
            (_, 0xff) => {
                self.outcome.error = Some(body.u16()?);
                self.outcome.affected = None;
                self.error_length = HEADER + length;
                State::Done
            }
            // A row starts with 0xfe only if its first value has 16 MiB or more.
            (State::Rows { count }, 0xfe) if length < MAX_PAYLOAD => {
                self.outcome.rows = Some(count);
                self.eof(body)?
            }
            (State::Rows { count }, _) => State::Rows { count: count + 1 },
            (State::First, _) if self.expect == Expect::Text => State::Done,
            (State::First, 0) if self.expect == Expect::Prepared => self.prepared(body)?,
            (State::First, 0) => self.ok(body)?,
            (State::First, 0xfb) => State::WantsFile,
            (State::First, 0xfe) => self.eof(body)?,
            (State::First, _) => State::Columns { left: Reader(start).count()? },
            (State::Columns { left: left @ 2.. }, _) => State::Columns { left: left - 1 },
            (State::Columns { .. }, _) if self.classic_eof => State::EndOfColumns,
            (State::Columns { .. }, _) => State::Rows { count: 0 },
            (State::Definitions { left: left @ 2.. }, _) => State::Definitions { left: left - 1 },
            (State::Definitions { .. }, _) => State::Done,
            (State::EndOfColumns, 0xfe) => {
                self.eof(body)?;
                self.out_parameters = self.has(Status::SERVER_PS_OUT_PARAMS);
                if self.expect == Expect::Cursor && self.has(Status::SERVER_STATUS_CURSOR_EXISTS) {
                    State::Done
                } else {
                    State::Rows { count: 0 }
                }
            }
            (State::EndOfColumns | State::WantsFile | State::Done, _) => return Err(Malformed),
        })
    }

    fn has(&self, flag: Status) -> bool {
        self.outcome.status.is_some_and(|status| status.contains(flag))
    }

    fn after_result(&mut self) -> State {
        if std::mem::take(&mut self.out_parameters) || self.has(Status::SERVER_MORE_RESULTS_EXISTS)
        {
            self.outcome.has_earlier_warnings |= self.outcome.warnings > 0;
            State::First
        } else {
            State::Done
        }
    }

    fn ok(&mut self, mut body: Reader<'_>) -> Result<State, Malformed> {
        self.outcome.affected = Some(body.count()?);
        match body.count()? {
            0 => {}
            id => self.outcome.insert_id = id,
        }
        self.outcome.status = Some(Status::from_bits_retain(body.u16()?));
        self.outcome.warnings = body.u16()?;
        Ok(self.after_result())
    }

    fn eof(&mut self, mut body: Reader<'_>) -> Result<State, Malformed> {
        // MySQL sends any client a classic EOF when a routine's handler cuts a result short.
        if self.classic_eof || body.0.len() == CLASSIC_EOF_BODY {
            self.outcome.warnings = body.u16()?;
            self.outcome.status = Some(Status::from_bits_retain(body.u16()?));
        } else {
            self.ok(body)?;
        }
        self.outcome.affected = None;
        Ok(self.after_result())
    }

    fn prepared(&mut self, mut body: Reader<'_>) -> Result<State, Malformed> {
        let (id, columns, parameters) = (body.u32()?, body.u16()?, body.u16()?);
        body.u8()?;
        self.outcome.warnings = body.u16()?;
        self.outcome.prepared = Some(Prepared { id, parameters });
        let packets = |count: u16| u32::from(count) + u32::from(count > 0 && self.classic_eof);
        Ok(match packets(columns) + packets(parameters) {
            0 => State::Done,
            left => State::Definitions { left },
        })
    }
}
