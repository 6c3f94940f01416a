//! Figures, and Markdown tables of them.

/// NaN if there are none, which prints as a gap.
pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    match values.len() {
        0 => f64::NAN,
        count => values[(count - 1) / 2].midpoint(values[count / 2]),
    }
}

/// To three digits, since no more of them would repeat.
pub fn figure(value: f64) -> String {
    if !value.is_normal() {
        return String::new();
    }
    let magnitude = value.abs().log10().floor() as i32;
    if magnitude < 3 {
        return format!("{value:.*}", (2 - magnitude) as usize);
    }
    let step = 10f64.powi(magnitude - 2);
    with_commas(((value / step).round() * step) as u64)
}

pub fn ratio(value: f64) -> String {
    if value.is_finite() { format!("{value:.2}") } else { String::new() }
}

pub fn with_commas(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", with_commas(number / 1000), number % 1000),
    }
}

/// The first row is the heading.
pub fn print(rows: &[Vec<String>]) {
    let Some(heading) = rows.first() else { return };
    let width = |at: usize| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0);
    let rule = (0..heading.len()).map(|at| "-".repeat(width(at))).collect();
    println!();
    for row in [heading, &rule].into_iter().chain(&rows[1..]) {
        let cells: Vec<_> =
            row.iter().enumerate().map(|(at, cell)| format!("{cell:0$}", width(at))).collect();
        println!("| {} |", cells.join(" | "));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_ignores_an_outlier() {
        assert_eq!(median([9.0, 1.0, 2.0]), 2.0);
        assert_eq!(median([90.0, 1.0, 2.0, 3.0]), 2.5);
        assert_eq!(figure(median([])), "");
    }

    #[test]
    fn figures_have_three_digits() {
        let figures = [0.012345, 7.0, 45.67, 123.4, 1_004_999.0].map(figure);
        assert_eq!(figures, ["0.0123", "7.00", "45.7", "123", "1,000,000"]);
    }
}
