//! Hotfixes of a library's plain function. None of their failures may need a panic.

use std::sync::mpsc;

use overlua::{Hotfixes, Patch, Result, Sandbox};

/// Returns how many failures have been reported.
pub fn run() -> Result<usize> {
    let (reports, reported) = mpsc::channel();
    let hotfixes = Hotfixes::builder()
        .sandbox(Sandbox::new().instructions(100_000))
        .on_error(move |error| _ = reports.send(error))
        .install()?;
    let cases = [
        ("return M.Super.price(n) + 1", Ok(501), 1, 0),
        ("return M.Super.price(0)", Err("the cart is empty"), 1, 0),
        ("require('overlua').Fail('closed')", Err("closed"), 0, 0),
        ("error('broken')", Ok(500), 1, 1),
        ("M.Super.price('two')", Ok(500), 1, 1),
        ("M.Super.price(n) while true do end", Ok(500), 1, 1),
    ];
    let mut failures = 0;
    for (body, result, runs, reports) in cases {
        let text = format!("local M = Class() function M.price(n) {body} end return M");
        let fix = hotfixes.apply("shop", Patch::source("fix", text))?;
        let thread = std::thread::spawn(|| {
            let mut runs = 0;
            (actors::price(&mut runs, 2), runs)
        });
        assert_eq!(thread.join().unwrap(), (result.map_err(String::from), runs), "{body}");
        assert_eq!(reported.try_iter().count(), reports, "{body}");
        failures += reports;
        fix.restore()?;
    }
    Ok(failures)
}
