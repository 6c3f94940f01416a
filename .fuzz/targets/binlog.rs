#![no_main]

use sluice::fuzzing::BINLOG;

libfuzzer_sys::fuzz_target!(init: BINLOG.write_seeds().unwrap(), |input: &[u8]| {
    BINLOG.check(input);
});
