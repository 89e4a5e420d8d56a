//! The report's tables, as Markdown.

use crate::Outcome;
use crate::measure::{Figures, Measurement, Row, Who};

/// Prints the head of a table.
pub fn head(columns: &[&str]) {
    println!("\n| {} |", columns.join(" | "));
    println!("|---|{}", "--:|".repeat(columns.len() - 1));
}

/// Prints one line of a table.
pub fn line(title: &str, cells: &[String]) {
    println!("| {title} | {} |", cells.join(" | "));
}

/// Gives a figure for each contender of a row.
pub type Measure = fn(&Row) -> Outcome<Measurement>;

/// Prints a row's line, and a second one if the row has means.
fn lines(row: &Row, measure: Measure, cells: fn(&Figures) -> Vec<String>) -> Outcome<()> {
    let Measurement { figures, means } = measure(row)?;
    line(row.title, &cells(&figures));
    if let Some(means) = means {
        line("The same, as the mean of a long run", &cells(&means));
    }
    Ok(())
}

#[cfg(not(feature = "luajit"))]
const OTHERS: [Who; 4] = [Who::Userdata, Who::Wrapper, Who::MethodsOnly, Who::Bare];
#[cfg(feature = "luajit")]
const OTHERS: [Who; 5] = [Who::Userdata, Who::Wrapper, Who::MethodsOnly, Who::Bare, Who::Ffi];

/// Prints the ratio table. The peer is the best of those that can do all that Overlua does, and a
/// ratio above one is in Overlua's favour.
pub fn against_peers(unit: &str, rows: &[&Row], measure: Measure) -> Outcome<()> {
    if !rows.is_empty() {
        head(&[[unit, "Overlua", "Peer", "Ratio"].as_slice(), &OTHERS.map(Who::title)].concat());
    }
    let cells = |figures: &Figures| {
        let peers = figures.iter().filter(|(who, _)| who.is_peer()).map(|(_, figure)| *figure);
        let own = figures[0].1;
        let peer = peers.fold(f64::INFINITY, f64::min);
        let mut cells = vec![number(own), number(peer), format!("{:.2}×", peer / own)];
        cells.extend(OTHERS.map(|wanted| {
            let found = figures.iter().find(|(who, _)| *who == wanted);
            found.map(|(_, figure)| number(*figure)).unwrap_or_default()
        }));
        cells
    };
    rows.iter().try_for_each(|row| lines(row, measure, cells))
}

/// Prints the rows whose two contenders are both Overlua, with what the first costs over the second.
pub fn against_itself(unit: &str, rows: &[&Row], measure: Measure) -> Outcome<()> {
    if !rows.is_empty() {
        head(&[unit, "First", "Second", "Cost"]);
    }
    let cells = |figures: &Figures| {
        let (first, second) = (figures[0].1, figures[1].1);
        vec![number(first), number(second), format!("{:.2}×", first / second)]
    };
    rows.iter().try_for_each(|row| lines(row, measure, cells))
}

/// A figure with about three significant digits.
pub fn number(figure: f64) -> String {
    match figure {
        ..10.0 => format!("{figure:.2}"),
        ..100.0 => format!("{figure:.1}"),
        _ => format!("{figure:.0}"),
    }
}
