//! Findings, and how they are shown.

use std::fmt::{Display, Write};

use clap::builder::styling::{AnsiColor, Style};

use crate::output::{count, printable};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Level {
    Ok,
    /// Sluice does what the file says, but something costs offloading or looks unintended.
    Warning,
    /// Something that the file asks for cannot work.
    Error,
}

pub struct Finding {
    level: Level,
    text: String,
    /// SQL to paste, on a line of its own.
    sql: Option<String>,
}

impl Finding {
    pub fn with_sql(&mut self, sql: impl Into<String>) {
        self.sql = Some(sql.into());
    }
}

pub struct Section {
    title: String,
    findings: Vec<Finding>,
}

impl Section {
    pub fn new(title: impl Display) -> Self {
        Self { title: title.to_string(), findings: Vec::new() }
    }

    pub fn add(&mut self, level: Level, text: impl Display) -> &mut Finding {
        let at = self.findings.len();
        self.findings.push(Finding { level, text: text.to_string(), sql: None });
        &mut self.findings[at]
    }

    pub fn ok(&mut self, text: impl Display) {
        self.add(Level::Ok, text);
    }

    pub fn warning(&mut self, text: impl Display) -> &mut Finding {
        self.add(Level::Warning, text)
    }

    pub fn error(&mut self, text: impl Display) -> &mut Finding {
        self.add(Level::Error, text)
    }
}

pub struct Report(pub Vec<Section>);

impl Report {
    fn count(&self, level: Level) -> usize {
        self.0.iter().flat_map(|section| &section.findings).filter(|own| own.level == level).count()
    }

    pub fn has_errors(&self) -> bool {
        self.count(Level::Error) > 0
    }

    pub fn render(&self, coloured: bool) -> String {
        let mut out = String::new();
        for section in self.0.iter().filter(|section| !section.findings.is_empty()) {
            let _ = writeln!(out, "{}", printable(&section.title));
            for Finding { level, text, sql } in &section.findings {
                let (word, style) = match level {
                    Level::Ok => ("ok", AnsiColor::Green.on_default()),
                    Level::Warning => ("warning", AnsiColor::Yellow.on_default().bold()),
                    Level::Error => ("ERROR", AnsiColor::Red.on_default().bold()),
                };
                let style = if coloured { style } else { Style::new() };
                let _ = writeln!(out, "  {style}{word:7}{style:#}  {}", printable(text));
                if let Some(sql) = sql {
                    let _ = writeln!(out, "{:13}{}", "", printable(sql));
                }
            }
        }
        let errors = count(self.count(Level::Error), "error");
        let _ = writeln!(out, "\n{errors}, {}", count(self.count(Level::Warning), "warning"));
        out
    }
}
