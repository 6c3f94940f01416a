//! Packet framing, and a reader of payloads that cannot run past their end.

use std::borrow::Cow;

pub const HEADER: usize = 4;
/// A packet of this length is continued by the next.
pub const MAX_PAYLOAD: usize = 0xff_ffff;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("malformed packet")]
pub struct Malformed;

/// The payload length and sequence number of the packet that `bytes` starts with.
pub fn header(bytes: &[u8]) -> Option<(usize, u8)> {
    let &[a, b, c, sequence] = bytes.first_chunk()?;
    Some((u32::from_le_bytes([a, b, c, 0]) as usize, sequence))
}

/// Appends `payload` as packets numbered from `sequence`, and returns the next number.
pub fn frame(out: &mut Vec<u8>, mut sequence: u8, mut payload: &[u8]) -> u8 {
    // Growing for a second packet would copy the first.
    out.reserve(payload.len() + (payload.len() / MAX_PAYLOAD + 1) * HEADER);
    loop {
        let (part, rest) = payload.split_at(payload.len().min(MAX_PAYLOAD));
        let [a, b, c, _] = (part.len() as u32).to_le_bytes();
        out.extend_from_slice(&[a, b, c, sequence]);
        out.extend_from_slice(part);
        sequence = sequence.wrapping_add(1);
        if part.len() < MAX_PAYLOAD {
            return sequence;
        }
        payload = rest;
    }
}

/// The payloads of a run of whole packets, none of which is continued.
pub fn payloads(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (length, _) = header(bytes)?;
        let (payload, rest) = bytes[HEADER..].split_at_checked(length)?;
        bytes = rest;
        Some(payload)
    })
}

/// The payloads of a run of whole packets, each joined with those that continue it.
pub fn joined(bytes: &[u8]) -> impl Iterator<Item = Cow<'_, [u8]>> {
    let mut parts = payloads(bytes);
    std::iter::from_fn(move || {
        let mut part = parts.next()?;
        let mut whole = Cow::Borrowed(part);
        while part.len() == MAX_PAYLOAD {
            part = parts.next()?;
            whole.to_mut().extend_from_slice(part);
        }
        Some(whole)
    })
}

pub fn put_counted(out: &mut Vec<u8>, bytes: &[u8]) {
    use mysql_common::io::BufMutExt;
    out.put_lenenc_str(bytes);
}

pub fn put_terminated(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend_from_slice(bytes);
    out.push(0);
}

#[derive(Debug, Clone, Copy)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn take(&mut self, count: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..count).ok_or(Malformed)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        self.take(N)?.try_into().map_err(|_| Malformed)
    }

    pub fn u8(&mut self) -> Result<u8, Malformed> {
        self.array().map(u8::from_le_bytes)
    }

    pub fn u16(&mut self) -> Result<u16, Malformed> {
        self.array().map(u16::from_le_bytes)
    }

    pub fn u32(&mut self) -> Result<u32, Malformed> {
        self.array().map(u32::from_le_bytes)
    }

    /// A length-encoded integer.
    pub fn count(&mut self) -> Result<u64, Malformed> {
        match self.u8()? {
            small @ ..=0xfa => Ok(small.into()),
            0xfc => self.u16().map(u64::from),
            0xfd => self.array().map(|[a, b, c]| u32::from_le_bytes([a, b, c, 0]).into()),
            0xfe => self.array().map(u64::from_le_bytes),
            _ => Err(Malformed),
        }
    }

    /// A length-encoded string.
    pub fn counted(&mut self) -> Result<&'a [u8], Malformed> {
        let length = self.count()?;
        self.take(length.try_into().map_err(|_| Malformed)?)
    }

    /// A string that ends at a NUL. Some peers leave the NUL off the last one in a packet.
    pub fn terminated(&mut self) -> &'a [u8] {
        let end = memchr::memchr(0, self.0).unwrap_or(self.0.len());
        let text = &self.0[..end];
        self.0 = self.0.get(end + 1..).unwrap_or_default();
        text
    }
}
