//! Listings of SASS. Each statement must print as text that has the same tree.
#![no_main]

use gpuasm::sass::syntax::{parse_line, parse_listing};

libfuzzer_sys::fuzz_target!(|text: &str| {
    for statement in parse_listing(text).unwrap_or_default() {
        let _ = statement.instruction("sm_90".parse().unwrap());
        let printed = statement.to_string();
        let again = parse_line(&printed).unwrap_or_else(|error| panic!("{printed}: {error}"));
        assert_eq!(again[0].operands, statement.operands, "{printed}");
    }
});
