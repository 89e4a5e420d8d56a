//! The report's tables, as Markdown.

use crate::measure::{Row, Who};

/// Prints the head of a table.
pub fn head(columns: &[&str]) {
    println!("\n| {} |", columns.join(" | "));
    println!("|---|{}", "--:|".repeat(columns.len() - 1));
}

/// Prints the head of the ratio table.
pub fn ratio_head(unit: &str) {
    head(&[
        unit,
        "Overlua",
        "Peer",
        "Ratio",
        "Target",
        "Userdata",
        "Wrapper",
        "Methods only",
        "C API",
    ]);
}

/// Prints one line of the ratio table. The peer is the best of those that can do all that
/// Overlua does, and a ratio above one is in Overlua's favour.
pub fn ratio_line(row: &Row, figures: &[(Who, f64)]) {
    let of = |wanted| figures.iter().find(|(who, _)| *who == wanted).map(|(_, figure)| *figure);
    let peers = figures.iter().filter(|(who, _)| who.is_peer()).map(|(_, figure)| *figure);
    let peer = peers.min_by(f64::total_cmp);
    let ratio = peer.zip(of(Who::Overlua)).map(|(peer, own)| peer / own);
    let target = row.target.map(|target| match ratio.is_some_and(|ratio| ratio >= target) {
        true => format!("{target:.2}×"),
        false => format!("{target:.2}×, missed"),
    });
    let cell = |figure: Option<f64>| figure.map(number).unwrap_or_default();
    let others =
        [Who::Userdata, Who::Wrapper, Who::MethodsOnly, Who::Bare].map(|who| cell(of(who)));
    println!(
        "| {} | {} | {} | {} | {} | {} |",
        row.title,
        cell(of(Who::Overlua)),
        cell(peer),
        ratio.map(|ratio| format!("{ratio:.2}×")).unwrap_or_default(),
        target.unwrap_or_default(),
        others.join(" | "),
    );
}

/// A figure with about three significant digits.
pub fn number(figure: f64) -> String {
    match figure {
        ..10.0 => format!("{figure:.2}"),
        ..100.0 => format!("{figure:.1}"),
        _ => format!("{figure:.0}"),
    }
}
