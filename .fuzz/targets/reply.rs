#![no_main]

use sluice::fuzzing::REPLY;

libfuzzer_sys::fuzz_target!(init: REPLY.write_seeds().unwrap(), |input: &[u8]| {
    REPLY.check(input);
});
