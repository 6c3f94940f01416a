#![no_main]

use sluice::fuzzing::POSITIONS;

libfuzzer_sys::fuzz_target!(init: POSITIONS.write_seeds().unwrap(), |input: &[u8]| {
    POSITIONS.check(input);
});
