//! Prints Markdown tables row by row, and formats their cells.

use crate::servers::Comparison;

/// The cell for a value that does not apply or was not measured.
pub const EMPTY_CELL: &str = "-";

/// Prints a heading and the header row of a table.
pub fn print_header(title: &str, columns: &[impl AsRef<str>]) {
    println!("\n### {title}\n");
    print_row(columns);
    println!("|{}", "---|".repeat(columns.len()));
}

pub fn print_row(cells: &[impl AsRef<str>]) {
    let cells: Vec<&str> = cells.iter().map(AsRef::as_ref).collect();
    println!("| {} |", cells.join(" | "));
}

/// Prints a row with `label` in the first column, and `values` in the others.
pub fn print_numeric_row<T: Into<Option<f64>>>(label: &str, values: impl IntoIterator<Item = T>) {
    let mut cells = vec![label.to_owned()];
    cells.extend(values.into_iter().map(format_number));
    print_row(&cells);
}

/// Prints a row with `label`, the reference's and the subject's `values`, and a ratio's two cells.
pub fn print_comparison_row(
    label: &str,
    values: Comparison<f64>,
    [ratio_cell, threshold_cell]: [String; 2],
) {
    print_row(&[
        label,
        &format_number(values.reference),
        &format_number(values.subject),
        &ratio_cell,
        &threshold_cell,
    ]);
}

/// Formats `value` with three significant digits and at most six decimals. Larger values are
/// rounded to an integer.
pub fn format_number(value: impl Into<Option<f64>>) -> String {
    value.into().map_or(EMPTY_CELL.to_owned(), |value| {
        let decimal_count = if value > 0.0 {
            (2.0 - value.log10().floor()).clamp(0.0, 6.0)
        } else {
            0.0
        };
        format!("{value:.*}", decimal_count as usize)
    })
}

pub fn format_ratio(ratio: Option<f64>) -> String {
    ratio.map_or(EMPTY_CELL.to_owned(), |ratio| {
        format!("{}x", format_number(ratio))
    })
}

/// Formats the cell of a "Target" column, which marks a missed `threshold`.
pub fn format_threshold(threshold: &str, is_missed: bool) -> String {
    format!("{threshold}{}", if is_missed { " **missed**" } else { "" })
}

/// Returns the "Ratio" and "Target" cells for a `ratio` that should be at least `min_ratio`.
pub fn format_min_ratio_cells(ratio: Option<f64>, min_ratio: Option<f64>) -> [String; 2] {
    let threshold_cell = min_ratio.map_or(EMPTY_CELL.to_owned(), |min_ratio| {
        let is_missed = ratio.is_some_and(|ratio| ratio < min_ratio);
        format_threshold(&format!("{min_ratio}x"), is_missed)
    });
    [format_ratio(ratio), threshold_cell]
}

/// Returns the "Ratio" and "Target" cells for a `ratio` that should be at most `max_ratio`.
pub fn format_max_ratio_cells(ratio: Option<f64>, max_ratio: f64) -> [String; 2] {
    let is_missed = ratio.is_some_and(|ratio| ratio > max_ratio);
    [
        format_ratio(ratio),
        format_threshold(&format!("{max_ratio}x"), is_missed),
    ]
}
