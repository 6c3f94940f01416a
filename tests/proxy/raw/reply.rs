//! Reading one whole reply. This shares no code with Sluice's own reader.

use std::fmt;

use mysql_common::io::ParseBuf;

use super::{Caps, Client, Status};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Expect {
    Results,
    BinaryResults,
    /// The rows of a fetch, all of whose columns are `INT`.
    Fetched(usize),
    Prepared,
    Fields,
}

#[derive(Debug, Clone, Default)]
pub struct Reply {
    /// With a prepared statement's id blanked out.
    pub packets: Vec<Vec<u8>>,
    /// Such as `ok 2`, `error 1062`, `closed`, `empty`, or `1,a;2,NULL` for two rows. Several
    /// results have ` / ` between them.
    pub text: String,
    pub message: String,
    pub status: Status,
    pub warnings: u16,
    pub columns: Vec<String>,
    pub statement: u32,
}

impl fmt::Display for Reply {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:.300} {}", self.text, self.message)
    }
}

impl Reply {
    pub fn failed(&self) -> bool {
        let last = self.text.rsplit(" / ").next().unwrap_or_default();
        last.starts_with("error ") || last == "closed"
    }

    pub(super) fn read(client: &mut Client, expect: Expect) -> Reply {
        let classic = !client.caps.contains(Caps::CLIENT_DEPRECATE_EOF);
        let mut reader = Reader { client, classic, reply: Reply::default(), parts: Vec::new() };
        let outcome = match expect {
            Expect::Results => reader.results(false),
            Expect::BinaryResults => reader.results(true),
            Expect::Fetched(columns) => reader.rows(Some(&vec![INT; columns])),
            Expect::Prepared => reader.prepared(),
            Expect::Fields => reader.fields(),
        };
        reader.parts.extend(outcome.err());
        Reply { text: reader.parts.join(" / "), ..reader.reply }
    }

    /// The last packet of a login.
    pub(super) fn of_login(packet: Option<Vec<u8>>) -> Reply {
        let mut reply = Reply::default();
        reply.text = match reply.accept(packet) {
            Ok(packet) => reply.ok(&packet),
            Err(failure) => failure,
        };
        reply
    }

    fn accept(&mut self, packet: Option<Vec<u8>>) -> Result<Vec<u8>, String> {
        let packet = packet.ok_or("closed")?;
        self.packets.push(packet.clone());
        if let [0xff, low, high, message @ ..] = &packet[..] {
            self.message = String::from_utf8_lossy(message).into();
            return Err(format!("error {}", u16::from_le_bytes([*low, *high])));
        }
        Ok(packet)
    }

    fn ok(&mut self, packet: &[u8]) -> String {
        let mut fields = ParseBuf(&packet[1..]);
        let (affected, _insert_id) = (fields.eat_lenenc_int(), fields.eat_lenenc_int());
        self.status = Status::from_bits_retain(fields.eat_u16_le());
        self.warnings = fields.eat_u16_le();
        self.message = String::from_utf8_lossy(fields.eat_all()).into();
        format!("ok {affected}")
    }
}

const INT: u8 = 3;

struct Reader<'a> {
    client: &'a mut Client,
    classic: bool,
    reply: Reply,
    parts: Vec<String>,
}

/// The error is the text that ends the reply.
type Step<T = ()> = Result<T, String>;

impl Reader<'_> {
    fn next(&mut self) -> Step<Vec<u8>> {
        self.reply.accept(self.client.packet())
    }

    /// The next packet, unless it ends a list.
    fn item(&mut self) -> Step<Option<Vec<u8>>> {
        let packet = self.next()?;
        if packet[0] != 0xfe || packet.len() >= super::FULL_PACKET {
            return Ok(Some(packet));
        }
        // MySQL ends a result that a routine's handler cut short in the classic way for all.
        if self.classic || packet.len() == 5 {
            assert_eq!(packet.len(), 5, "not a classic EOF packet");
            self.reply.warnings = u16::from_le_bytes([packet[1], packet[2]]);
            self.reply.status =
                Status::from_bits_retain(u16::from_le_bytes([packet[3], packet[4]]));
        } else {
            self.reply.ok(&packet);
        }
        Ok(None)
    }

    /// Notes a column's name, and returns its type.
    fn column(&mut self, packet: &[u8]) -> u8 {
        let mut fields = ParseBuf(packet);
        let names: Vec<_> = (0..6).map(|_| fields.eat_lenenc_str()).collect();
        self.reply.columns.push(String::from_utf8_lossy(names[4]).into());
        // Counted from the end, since MariaDB may put a type's name before it.
        fields.0[fields.0.len() - 6]
    }

    fn definitions(&mut self, count: u64) -> Step<Vec<u8>> {
        self.reply.columns.clear();
        let types = (0..count).map(|_| self.next().map(|packet| self.column(&packet)));
        let types = types.collect::<Step<_>>()?;
        if self.classic && count > 0 {
            assert_eq!(self.item()?, None, "no EOF after the definitions");
        }
        Ok(types)
    }

    fn results(&mut self, binary: bool) -> Step {
        loop {
            let first = self.next()?;
            match first[0] {
                0 => self.parts.push(self.reply.ok(&first)),
                0xfb => return Err(format!("file {}", String::from_utf8_lossy(&first[1..]))),
                0xfe => return Err("eof".into()),
                _ => {
                    let types = self.definitions(ParseBuf(&first).eat_lenenc_int())?;
                    if self.reply.status.contains(Status::SERVER_STATUS_CURSOR_EXISTS) {
                        return Err("empty".into());
                    }
                    let is_out = self.reply.status.contains(Status::SERVER_PS_OUT_PARAMS);
                    self.rows(binary.then_some(&types))?;
                    // After OUT parameters, MySQL's classic EOF does not announce the final OK.
                    if is_out {
                        continue;
                    }
                }
            }
            if !self.reply.status.contains(Status::SERVER_MORE_RESULTS_EXISTS) {
                return Ok(());
            }
        }
    }

    fn rows(&mut self, binary_types: Option<&Vec<u8>>) -> Step {
        let mut rows = Vec::new();
        while let Some(packet) = self.item()? {
            let values = binary_types.map_or_else(|| text_row(&packet), |t| binary_row(&packet, t));
            rows.push(values.join(","));
        }
        self.parts.push(if rows.is_empty() { "empty".into() } else { rows.join(";") });
        Ok(())
    }

    fn prepared(&mut self) -> Step {
        let first = self.next()?;
        let mut fields = ParseBuf(&first[1..]);
        self.reply.statement = fields.eat_u32_le();
        self.reply.packets[0][1..5].fill(0);
        let (columns, parameters) = (fields.eat_u16_le(), fields.eat_u16_le());
        self.definitions(parameters.into())?;
        self.definitions(columns.into())?;
        self.parts.push("prepared".into());
        Ok(())
    }

    fn fields(&mut self) -> Step {
        while let Some(packet) = self.item()? {
            self.column(&packet);
        }
        self.parts.push(self.reply.columns.join(","));
        Ok(())
    }
}

fn text_row(packet: &[u8]) -> Vec<String> {
    let (mut fields, mut values) = (ParseBuf(packet), Vec::new());
    while let Some(&first) = fields.0.first() {
        values.push(if first == 0xfb {
            fields.skip(1);
            "NULL".into()
        } else {
            String::from_utf8_lossy(fields.eat_lenenc_str()).into()
        });
    }
    values
}

fn binary_row(packet: &[u8], types: &[u8]) -> Vec<String> {
    let mut fields = ParseBuf(&packet[1..]);
    let nulls = fields.eat((types.len() + 2).div_ceil(8));
    let value = |(at, kind): (usize, &u8)| match *kind {
        _ if nulls[(at + 2) / 8] & 1 << ((at + 2) % 8) != 0 => "NULL".into(),
        1 => fields.eat_i8().to_string(),
        2 => fields.eat_i16_le().to_string(),
        INT => fields.eat_i32_le().to_string(),
        5 => fields.eat_f64_le().to_string(),
        8 => fields.eat_i64_le().to_string(),
        _ => String::from_utf8_lossy(fields.eat_lenenc_str()).into(),
    };
    types.iter().enumerate().map(value).collect()
}
