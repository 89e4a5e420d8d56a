//! A user's program, which `.ci/user-crate` builds outside the checkout.

#![forbid(unsafe_code)]
#![deny(warnings)]

mod classes;
mod errors;
mod plain;
mod sample;

fn main() -> overlua::Result<()> {
    sample::run()?;
    let errors = errors::run()? + plain::run()?;
    let panics = if cfg!(panic = "abort") { "abort" } else { "unwind" };
    println!("the sample ran, and {errors} failures came back as errors, with panic = {panics}");
    Ok(())
}
