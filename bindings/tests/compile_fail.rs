//! What must not compile, and what the compiler then says.

#[test]
fn misuse_is_refused_with_a_message_that_names_the_fix() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
