//! The text of a view, routine or trigger, scanned when a statement first reaches it.

use std::sync::OnceLock;

use foldhash::HashMap;

use super::caller_state::ProgramFlow;
use super::facts::Facts;
use super::program::{self, Piece};
use super::quotes;
use super::statement::{Position, Scanner};
use crate::sql::lexer::{Kind, Lexer, Token};
use crate::sql::mode::{Dialect, Mode};
use crate::sql::plan::Plan;
use crate::sql::tokens::{Source, Tokens};

#[derive(Debug)]
pub struct Body {
    definition: Definition,
    facts: OnceLock<Facts>,
}

#[derive(Debug, PartialEq)]
struct Definition {
    schema: Box<str>,
    text: Box<str>,
    mode: Mode,
    /// `None` for a view or a column's default.
    parameters: Option<Vec<String>>,
}

impl PartialEq for Body {
    fn eq(&self, other: &Self) -> bool {
        self.definition == other.definition
    }
}

impl Body {
    /// A view or a default, which the server prints in one form whatever the mode it was made in.
    pub fn expression(dialect: Dialect, schema: &str, text: &str) -> Self {
        Self::new(schema, text, Mode::new(dialect, "utf8mb4", ""), None)
    }

    /// A routine or a trigger, which `information_schema` shows with its escapes already undone.
    pub fn program(
        dialect: Dialect,
        schema: &str,
        text: &str,
        sql_mode: &str,
        parameters: Vec<String>,
    ) -> Self {
        let mode = Mode { backslash_escapes: false, ..Mode::new(dialect, "utf8mb4", sql_mode) };
        Self::new(schema, text, mode, Some(parameters))
    }

    /// The parameter list of a routine, whose defaults are evaluated when it is called.
    pub fn parameter_list(dialect: Dialect, schema: &str, text: &str, sql_mode: &str) -> Self {
        Self::new(schema, text, Mode::new(dialect, "utf8mb4", sql_mode), None)
    }

    /// Whether it reads the `ROW_COUNT()` of the statement before the one that runs it.
    pub fn reads_caller_row_count(&self) -> bool {
        self.definition.text.to_ascii_lowercase().contains("row_count")
            && self.facts().plan.hides_row_count
    }

    fn new(schema: &str, text: &str, mode: Mode, parameters: Option<Vec<String>>) -> Self {
        let definition = Definition { schema: schema.into(), text: text.into(), mode, parameters };
        Self { definition, facts: OnceLock::new() }
    }

    pub fn facts(&self) -> &Facts {
        self.facts.get_or_init(|| {
            let definition = &self.definition;
            let text = definition.text.as_bytes();
            let mut facts = definition
                .scan(text)
                .or_else(|| definition.scan(&quotes::without_apostrophes(text)))
                .unwrap_or_else(|| Facts { plan: Plan::anything(), ..Facts::default() });
            if facts.plan.hides_code() {
                facts.plan.assume_mentioned_names(&definition.text.to_ascii_lowercase());
            }
            facts
        })
    }
}

impl Definition {
    /// `None` if the text is hidden or cannot be read with confidence.
    fn scan(&self, text: &[u8]) -> Option<Facts> {
        let list: Vec<Token> = Lexer::new(text, self.mode).collect();
        let source = Source::new(text, self.mode);
        let t = source.tokens(&list);
        // PL/SQL calls procedures and assigns variables with no keyword to go by.
        if t.is_empty() || t.has(Kind::Unclosed) || self.mode.oracle {
            return None;
        }
        match &self.parameters {
            Some(_) if !quotes::are_reliable(t) => None,
            Some(parameters) => self.scan_program(t, parameters),
            None => {
                let mut scanner = self.scanner();
                scanner.read(t);
                Some(scanner.facts)
            }
        }
    }

    fn scanner(&self) -> Scanner<'_> {
        Scanner::new(self.schema.as_bytes(), Position::Stored)
    }

    fn scan_program(&self, t: Tokens<'_>, parameters: &[String]) -> Option<Facts> {
        let mut all = Facts::default();
        let mut locals: HashMap<_, _> = parameters.iter().map(|p| (p.to_lowercase(), 1)).collect();
        let mut blocks: Vec<Vec<String>> = Vec::new();
        let mut flow = ProgramFlow::default();
        let length = program::walk(t, |piece| {
            let mut scanner = self.scanner();
            scanner.locals = Some(&locals);
            let mut facts = match piece {
                Piece::Statement(t) if !program::is_control_statement(t.word(0)) => scanner.scan(t),
                Piece::Statement(t) => scanner.expression_facts(t.slice(1..)),
                Piece::Expression(t) => scanner.expression_facts(t),
                _ => Facts::default(),
            };
            flow.visit(&piece, &mut facts.plan);
            match piece {
                Piece::Statement(_) | Piece::Expression(_) => {}
                Piece::Branch { .. } | Piece::Handler => return,
                Piece::Open { .. } => return blocks.push(Vec::new()),
                Piece::Declare(t) => {
                    if let Some((block, name)) = blocks.last_mut().zip(t.name(0)) {
                        let name = String::from_utf8_lossy(&name).to_lowercase();
                        *locals.entry(name.clone()).or_default() += 1;
                        block.push(name);
                    }
                    return;
                }
                Piece::Close => {
                    for name in blocks.pop().unwrap_or_default() {
                        locals.entry(name).and_modify(|count| *count -= 1);
                    }
                    return;
                }
            }
            all.plan.include(facts.plan);
            all.references.extend(facts.references);
        })?;
        (length + usize::from(t.is(length, b';')) == t.len()).then_some(all)
    }
}

impl Scanner<'_> {
    fn expression_facts(mut self, t: Tokens<'_>) -> Facts {
        self.expressions(t);
        self.facts
    }
}
