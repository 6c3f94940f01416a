#![no_main]

use sluice::fuzzing::COMMANDS;

libfuzzer_sys::fuzz_target!(init: COMMANDS.write_seeds().unwrap(), |input: &[u8]| {
    COMMANDS.check(input);
});
