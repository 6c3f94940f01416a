//! Sentences under short labels.

use std::fmt::{Display, Write as _};
use std::io::Write as _;

use tabwriter::TabWriter;

use crate::output::printable;

#[derive(Default)]
pub struct Page(Vec<(&'static str, String)>);

impl Page {
    pub fn say(&mut self, label: &'static str, text: impl Display) {
        self.0.push((label, printable(&text.to_string())));
    }

    pub fn table(&mut self, label: &'static str, rows: &[Vec<String>]) {
        let mut table = TabWriter::new(Vec::new());
        for row in rows {
            let cells: Vec<_> = row.iter().map(|cell| printable(cell)).collect();
            // Writing to memory does not fail.
            let _ = writeln!(table, "{}", cells.join("\t"));
        }
        let aligned = table.into_inner().unwrap_or_default();
        self.0.extend(String::from_utf8_lossy(&aligned).lines().map(|line| (label, line.into())));
    }

    pub fn render(&self) -> String {
        let (mut out, mut last) = (String::new(), "");
        for (label, text) in &self.0 {
            let shown = if std::mem::replace(&mut last, label) == *label { "" } else { label };
            let _ = writeln!(out, "{shown:12}{text}");
        }
        out
    }
}
