//! Tells whether a statement in a batch or a stored program sees the `ROW_COUNT()` and warnings
//! from before the query, or those of an earlier statement in the same code.

use super::program::{Piece, is_control_statement};
use crate::sql::plan::Plan;
use crate::sql::tokens::Tokens;

/// Which of the caller's values have certainly been replaced.
#[derive(Clone, Copy, Default)]
pub struct Replaced {
    row_count: bool,
    warnings: bool,
}

impl Replaced {
    const ALL: Self = Self { row_count: true, warnings: true };

    fn intersect(self, other: Self) -> Self {
        Self {
            row_count: self.row_count && other.row_count,
            warnings: self.warnings && other.warnings,
        }
    }

    /// Removes from `plan` the reads of values that have been replaced.
    fn restrict(self, plan: &mut Plan) {
        plan.hides_row_count &= !self.row_count;
        plan.requires_row_count &= !self.row_count;
        plan.hides_warnings &= !self.warnings;
    }

    /// Restricts the plan of the statement `t`, and records what it replaces.
    pub fn add_statement(&mut self, t: Tokens<'_>, plan: &mut Plan) {
        self.restrict(plan);
        let is_diagnostic = t.word(0) == "get" || plan.shows_diagnostics();
        self.row_count |= t.word(0) != "get";
        self.warnings |= !is_diagnostic && (plan.uses_tables || !t.mode().dialect.mariadb);
    }
}

struct Block {
    at_start: Replaced,
    /// What every branch that has ended replaces.
    after_branches: Replaced,
    /// Whether one of its branches is sure to run.
    is_exhaustive: bool,
    is_handler: bool,
}

/// Follows [`Replaced`] through the blocks of a stored program.
#[derive(Default)]
pub struct ProgramFlow {
    replaced: Replaced,
    blocks: Vec<Block>,
    is_handler_next: bool,
    /// Whether some path so far replaces the row count.
    may_have_replaced_row_count: bool,
}

impl ProgramFlow {
    /// `plan` is that of `piece`, if it is a statement or an expression.
    pub fn visit(&mut self, piece: &Piece<'_>, plan: &mut Plan) {
        // A handler runs after a statement of the program has raised a condition.
        let is_handler = std::mem::take(&mut self.is_handler_next);
        plan.requires_row_count &= !self.may_have_replaced_row_count;
        match *piece {
            Piece::Statement(_) if is_handler => Replaced::ALL.restrict(plan),
            // `SET` of a local variable replaces nothing.
            Piece::Statement(t) if !is_control_statement(t.word(0)) && t.word(0) != "set" => {
                self.replaced.add_statement(t, plan);
                let is_in_handler = self.blocks.iter().any(|block| block.is_handler);
                self.may_have_replaced_row_count |= self.replaced.row_count && !is_in_handler;
            }
            Piece::Statement(_) | Piece::Expression(_) | Piece::Declare(_) => {
                self.replaced.restrict(plan)
            }
            Piece::Handler => self.is_handler_next = true,
            Piece::Open { may_be_skipped } => {
                self.blocks.push(Block {
                    at_start: self.replaced,
                    after_branches: Replaced::ALL,
                    is_exhaustive: !may_be_skipped,
                    is_handler,
                });
                if is_handler {
                    self.replaced = Replaced::ALL;
                }
            }
            Piece::Branch { is_else } => {
                let Some(block) = self.blocks.last_mut() else { return };
                block.after_branches = block.after_branches.intersect(self.replaced);
                block.is_exhaustive |= is_else;
                self.replaced = if block.is_handler { Replaced::ALL } else { block.at_start };
            }
            Piece::Close => {
                let Some(block) = self.blocks.pop() else { return };
                self.replaced = match block.is_exhaustive && !block.is_handler {
                    true => block.after_branches.intersect(self.replaced),
                    false => block.at_start,
                };
            }
        }
    }
}
