#![no_main]

use sluice::fuzzing::LEXER;

libfuzzer_sys::fuzz_target!(init: LEXER.write_seeds().unwrap(), |input: &[u8]| {
    LEXER.check(input);
});
