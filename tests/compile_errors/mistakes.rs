//! Each mistake is refused with a message that says the fix.
//!
//! After a deliberate change, `TRYBUILD=overwrite cargo test -p compile-errors` records the
//! new text.

#[test]
fn mistakes_say_their_fix() {
    trybuild::TestCases::new().compile_fail("cases/*.rs");
}
