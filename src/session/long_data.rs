//! Parameters sent in pieces, kept until it is known which server runs the statement.

use std::collections::BTreeMap;

use crate::wire::packet::Reader;
use crate::wire::{ServerError, code};

/// Roughly what the map adds to a parameter.
const OVERHEAD: usize = 64;

#[derive(Default)]
pub struct LongData {
    by_parameter: BTreeMap<u16, Vec<u8>>,
    bytes: usize,
    /// The command has no reply, so each execution reports this until the statement is reset.
    fault: Option<Box<ServerError>>,
}

/// What one statement may still be sent.
pub struct Room {
    pub parameters: u16,
    pub longest_value: usize,
    pub free_bytes: usize,
}

impl LongData {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// `piece` is a parameter's number and more of its value.
    pub fn add(&mut self, piece: &[u8], room: Room) {
        if self.fault.is_none()
            && let Err(fault) = self.try_add(piece, room)
        {
            *self = Self { fault: Some(fault.into()), ..Self::default() };
        }
    }

    fn try_add(&mut self, piece: &[u8], room: Room) -> Result<(), ServerError> {
        let mut reader = Reader(piece);
        let Some(parameter) = reader.u16().ok().filter(|&number| number < room.parameters) else {
            let message = "Incorrect arguments to mysqld_stmt_send_long_data";
            return Err(ServerError::new(code::WRONG_ARGUMENTS, message));
        };
        let kept = self.by_parameter.get(&parameter).map(Vec::len);
        if kept.unwrap_or(0) + reader.0.len() > room.longest_value {
            let message = "Parameter of prepared statement which is set through mysql_send_long_data() \
                           is longer than 'max_allowed_packet' bytes";
            return Err(ServerError::new(code::UNKNOWN_ERROR, message));
        }
        let bytes = reader.0.len() + if kept.is_none() { OVERHEAD } else { 0 };
        if bytes > room.free_bytes {
            let message = "The parameters set through mysql_send_long_data() are together longer \
                           than Sluice keeps for one client";
            return Err(ServerError::new(code::UNKNOWN_ERROR, message));
        }
        self.bytes += bytes;
        self.by_parameter.entry(parameter).or_default().extend_from_slice(reader.0);
        Ok(())
    }

    /// The values for an execution, by parameter.
    pub fn take(&mut self) -> Result<BTreeMap<u16, Vec<u8>>, ServerError> {
        match &self.fault {
            Some(fault) => Err(ServerError::clone(fault)),
            None => Ok(std::mem::take(self).by_parameter),
        }
    }
}
