//! The commands that clients send.

use super::Capabilities;
use super::packet::{Malformed, Reader};
use super::parameter::Parameter;

pub const QUIT: u8 = 0x01;
pub const INIT_DB: u8 = 0x02;
pub const QUERY: u8 = 0x03;
pub const FIELD_LIST: u8 = 0x04;
pub const REFRESH: u8 = 0x07;
pub const SHUTDOWN: u8 = 0x08;
pub const STATISTICS: u8 = 0x09;
pub const PROCESS_INFO: u8 = 0x0a;
pub const PROCESS_KILL: u8 = 0x0c;
pub const DEBUG: u8 = 0x0d;
pub const PING: u8 = 0x0e;
pub const CHANGE_USER: u8 = 0x11;
pub const STMT_PREPARE: u8 = 0x16;
pub const STMT_EXECUTE: u8 = 0x17;
pub const STMT_SEND_LONG_DATA: u8 = 0x18;
pub const STMT_CLOSE: u8 = 0x19;
pub const STMT_RESET: u8 = 0x1a;
pub const SET_OPTION: u8 = 0x1b;
pub const STMT_FETCH: u8 = 0x1c;
pub const RESET_CONNECTION: u8 = 0x1f;
pub const STMT_BULK_EXECUTE: u8 = 0xfa;

const BULK_SENDS_TYPES: u8 = 0x80;
const CURSOR_READ_ONLY: u8 = 0x01;
const PARAMETER_COUNT_AVAILABLE: u8 = 0x08;

fn has_attributes(capabilities: Capabilities) -> bool {
    capabilities.contains(Capabilities::CLIENT_QUERY_ATTRIBUTES)
}

/// Whether a command ends before its fixed fields do. MariaDB would read on into what an earlier
/// command left in the connection's buffer, and that may have been another client's.
pub fn is_cut_short(payload: &[u8]) -> bool {
    payload.len()
        < match payload.first() {
            Some(&REFRESH) => 2,
            Some(&SET_OPTION) => 3,
            Some(&PROCESS_KILL) => 5,
            Some(&STMT_FETCH) => 9,
            _ => 0,
        }
}

/// A `COM_QUERY` with no attributes.
pub fn query(sql: &[u8], capabilities: Capabilities) -> Vec<u8> {
    let start: &[u8] = if has_attributes(capabilities) { &[QUERY, 0, 1] } else { &[QUERY] };
    [start, sql].concat()
}

/// Where the SQL starts in a `COM_QUERY`: after the command byte and any attributes.
pub fn sql_offset(payload: &[u8], capabilities: Capabilities) -> Result<usize, Malformed> {
    let mut reader = Reader(payload);
    reader.u8()?;
    if has_attributes(capabilities) {
        let count = parameter_count(&mut reader)?;
        reader.count()?;
        values(&mut reader, count, true)?;
    }
    Ok(payload.len() - reader.0.len())
}

fn parameter_count(reader: &mut Reader<'_>) -> Result<usize, Malformed> {
    u16::try_from(reader.count()?).map(usize::from).map_err(|_| Malformed)
}

fn parameter_type(reader: &mut Reader<'_>, named: bool) -> Result<[u8; 2], Malformed> {
    let kind = reader.u16()?.to_le_bytes();
    if named {
        reader.counted()?;
    }
    Ok(kind)
}

fn parameter_types<'a>(
    reader: &mut Reader<'a>,
    count: usize,
    named: bool,
) -> Result<&'a [u8], Malformed> {
    let start = reader.0;
    for _ in 0..count {
        parameter_type(reader, named)?;
    }
    Ok(&start[..start.len() - reader.0.len()])
}

/// Reads values that come with their types.
fn values<'a>(
    reader: &mut Reader<'a>,
    count: usize,
    named: bool,
) -> Result<Vec<Parameter<'a>>, Malformed> {
    if count == 0 {
        return Ok(Vec::new());
    }
    let nulls = reader.take(count.div_ceil(8))?;
    reader.u8()?;
    let mut types = Reader(parameter_types(reader, count, named)?);
    let parameter = |index: usize| {
        let is_null = nulls[index / 8] & 1 << (index % 8) != 0;
        // Only MySQL has names for parameters.
        Parameter::read(reader, parameter_type(&mut types, named)?, is_null, named)
    };
    (0..count).map(parameter).collect()
}

/// The parameters of a `COM_STMT_EXECUTE` that has its types, and has had no long data.
pub fn parameters(
    execute: &[u8],
    count: u16,
    capabilities: Capabilities,
) -> Result<Vec<Parameter<'_>>, Malformed> {
    let mut reader = Reader(execute.strip_prefix(&[STMT_EXECUTE]).ok_or(Malformed)?);
    reader.take(9)?;
    let named = has_attributes(capabilities) && count > 0;
    let with_attributes = if named { parameter_count(&mut reader)? } else { count.into() };
    let mut parameters = values(&mut reader, with_attributes, named)?;
    parameters.truncate(count.into());
    Ok(parameters)
}

/// The statement that a `COM_STMT_*` command names.
pub fn statement_id(payload: &[u8]) -> Result<u32, Malformed> {
    Reader(payload.get(1..).ok_or(Malformed)?).u32()
}

/// Renames the statement in a `COM_STMT_*` command, or in the first payload of a prepare's reply.
pub fn set_statement_id(payload: &mut [u8], id: u32) {
    if let Some(field) = payload.get_mut(1..5) {
        field.copy_from_slice(&id.to_le_bytes());
    }
}

pub fn close_statement(id: u32) -> [u8; 5] {
    let [a, b, c, d] = id.to_le_bytes();
    [STMT_CLOSE, a, b, c, d]
}

pub fn wants_cursor(execute: &[u8]) -> bool {
    matches!(execute, [STMT_EXECUTE, _, _, _, _, flags, ..] if flags & CURSOR_READ_ONLY != 0)
}

/// Makes an execution carry its parameter types. A client may send them only once, but
/// each execution may reach another server. `known` keeps them, with their flags, between calls.
pub fn bind_types(
    execute: &mut Vec<u8>,
    parameters: u16,
    capabilities: Capabilities,
    known: &mut Vec<[u8; 2]>,
) -> Result<(), Malformed> {
    let mut reader = Reader(execute);
    let (is_bulk, _id) = (reader.u8()? == STMT_BULK_EXECUTE, reader.u32()?);
    let (named, own) = (has_attributes(capabilities), usize::from(parameters));
    let mut count = own;
    // Where the flag is that says whether types follow, whether it is set, and what sets it.
    let (flag_at, has_types, flag) = if is_bulk {
        let [flags, _] = reader.u16()?.to_le_bytes();
        (5, flags & BULK_SENDS_TYPES != 0, BULK_SENDS_TYPES)
    } else {
        let (flags, _iterations) = (reader.u8()?, reader.u32()?);
        if named && (own > 0 || flags & PARAMETER_COUNT_AVAILABLE != 0) {
            count =
                Some(parameter_count(&mut reader)?).filter(|&all| all >= own).ok_or(Malformed)?;
        }
        if count == 0 {
            return Ok(());
        }
        reader.take(count.div_ceil(8))?;
        (execute.len() - reader.0.len(), reader.u8()? != 0, 1)
    };
    let types_at = execute.len() - reader.0.len();
    if has_types {
        let mut types = Reader(parameter_types(&mut reader, count, named)?);
        known.clear();
        known.extend((0..own).map_while(|_| parameter_type(&mut types, named).ok()));
    } else if count == known.len() {
        // Like a server, this remembers neither names nor the types of attributes.
        let types = known.iter().flat_map(|kind| kind.iter().copied().chain(named.then_some(0)));
        execute[flag_at] |= flag;
        execute.splice(types_at..types_at, types);
    } else {
        return Err(Malformed);
    }
    Ok(())
}
