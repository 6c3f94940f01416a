#![no_main]

use sluice::fuzzing::HANDSHAKE;

libfuzzer_sys::fuzz_target!(init: HANDSHAKE.write_seeds().unwrap(), |input: &[u8]| {
    HANDSHAKE.check(input);
});
