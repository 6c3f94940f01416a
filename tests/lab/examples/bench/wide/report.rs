//! The table of small and large jobs.

use super::cases::IDLE_CLIENTS;
use super::{Row, Sample};
use crate::comparison::reached;
use crate::table::{self, figure, median, ratio, with_commas};

/// Kilobytes for an idle client.
const MUST: f64 = 10.0;
const AIM: f64 = 4.0;
const HEADING: [&str; 9] = [
    "Job",
    "Size",
    "Direct ms",
    "Sluice ms",
    "Ratio",
    "CPU ms",
    "CPU µs a unit",
    "Growth",
    "Peak MB",
];

impl Row<'_> {
    fn of_sluice(&self, value: impl Fn(&Sample) -> f64) -> f64 {
        median(self.sluice.iter().map(value))
    }

    fn cpu_us_a_unit(&self) -> f64 {
        self.of_sluice(|sample| sample.cpu_seconds * 1e6 / sample.units)
    }

    fn cells(&self, smaller: Option<&Row<'_>>) -> Vec<String> {
        let direct = median(self.direct.iter().map(|sample| sample.seconds));
        let sluice = self.of_sluice(|sample| sample.seconds);
        let growth = smaller.map(|smaller| self.cpu_us_a_unit() / smaller.cpu_us_a_unit());
        let of = if self.size == 1 { self.case.of.trim_end_matches('s') } else { self.case.of };
        vec![
            if smaller.is_none() { format!("`{}`", self.case.name) } else { String::new() },
            format!("{} {}", with_commas(self.size), of),
            figure(direct * 1e3),
            figure(sluice * 1e3),
            ratio(sluice / direct),
            figure(self.of_sluice(|sample| sample.cpu_seconds * 1e3)),
            format!("{} / {}", figure(self.cpu_us_a_unit()), self.case.unit),
            growth.map(ratio).unwrap_or_default(),
            figure(self.of_sluice(|sample| sample.peak_bytes / 1e6)),
        ]
    }
}

/// Each case's small row is followed by its large one.
pub fn print(rows: &[Row<'_>]) {
    let mut lines = vec![HEADING.map(String::from).to_vec()];
    for [small, large] in rows.as_chunks().0 {
        lines.extend([small.cells(None), large.cells(Some(small))]);
    }
    table::print(&lines);

    if let Some(row) = rows.iter().rfind(|row| row.case.name == IDLE_CLIENTS) {
        let each = row.of_sluice(|sample| sample.added_bytes / 1e3 / sample.units);
        let heading = ["Memory", "Measured", "Must", "Aim", "Reached"].map(String::from);
        let verdict = reached(each <= MUST, each <= AIM).to_owned();
        let name = "KB for an idle client".to_owned();
        let cells = vec![name, figure(each), MUST.to_string(), AIM.to_string(), verdict];
        table::print(&[heading.to_vec(), cells]);
    }
}
