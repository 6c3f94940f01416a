mod auth;
mod command;
mod gate;
mod handshake;
mod packet;
mod reply;

use super::{Capabilities, Malformed};

const CLASSIC: Capabilities = Capabilities::CLIENT_PROTOCOL_41;
const NO_EOF: Capabilities = CLASSIC.union(Capabilities::CLIENT_DEPRECATE_EOF);
const NONCE: [u8; 20] = *b"abcdefghijklmnopqrst";

fn framed(mut sequence: u8, payloads: &[Vec<u8>]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for payload in payloads {
        sequence = super::packet::frame(&mut bytes, sequence, payload);
    }
    bytes
}
