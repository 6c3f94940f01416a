//! The way in: from a query's bytes to its plan, through the cache.

use std::rc::Rc;

use super::analysis::{self, Outcome};
use super::cache::{Cache, Entry};
use super::catalog::Catalog;
use super::hint;
use super::lexer::MAX_LENGTH;
use super::lookup::{Lookup, Places};
use super::mode::Mode;
use super::plan::{Hint, Plan, PrimaryOnly};
use super::rows::{Keyed, RowKeys, Run};
use super::shape::{self, Shape};
use super::tokens::Source;
use super::usage::Usage;

/// All that a plan depends on besides the text.
#[derive(Debug, Clone, Copy)]
pub struct Context<'a> {
    pub mode: Mode,
    pub schema: Option<&'a str>,
    pub catalog: &'a Catalog,
    /// Stands for `catalog` in the cache, so it must differ whenever that does.
    pub generation: u64,
}

/// One worker thread's scratch buffers and plan cache.
#[derive(Default)]
pub struct Analyzer {
    shape: Shape,
    cache: Cache,
    /// The newest that has been planned with.
    generation: u64,
}

impl Analyzer {
    pub fn new() -> Self {
        Self::default()
    }

    /// Plans a query or a prepared statement. A shape seen before costs one pass and no allocation.
    pub fn plan<'s>(&mut self, sql: &'s [u8], context: &Context<'_>) -> (Rc<Plan>, Hint<'s>) {
        let (plan, _, hint) = self.plan_with_usage(sql, context);
        (plan, hint)
    }

    /// As [`Self::plan`], and also gives the counters of the statement's shape.
    #[inline]
    pub fn plan_with_usage<'s>(
        &mut self,
        sql: &'s [u8],
        context: &Context<'_>,
    ) -> (Rc<Plan>, Rc<Usage>, Hint<'s>) {
        if sql.len() > MAX_LENGTH {
            let plan = Rc::new(Plan::anything());
            let usage = Usage::new(&[], &[], &plan);
            return (plan, usage.into(), Hint::default());
        }
        let prefix = [
            &context.generation.to_ne_bytes(),
            &context.mode.key().to_ne_bytes(),
            &context.schema.map_or(usize::MAX, str::len).to_ne_bytes()[..],
            context.schema.unwrap_or_default().as_bytes(),
        ];
        self.shape.read(&prefix, sql, context.mode);
        let (plan, usage) =
            self.cache.get(&self.shape.bytes).unwrap_or_else(|| self.analyse(sql, context));
        if plan.lookup.is_none() {
            self.shape.clear();
        }
        (plan, usage, hint::find(sql))
    }

    /// Where the constants are in the text that was planned last, if `lookup` is from its plan.
    pub fn places(&self, lookup: &Lookup) -> Option<Places> {
        lookup.places(&self.shape.tokens)
    }

    /// The rows that one run is confined to, if `keyed` is from its plan and none is in doubt.
    pub fn rows(&mut self, keyed: &Keyed, run: &Run<'_>) -> Option<RowKeys> {
        let rows = keyed.rows(run, &mut self.shape);
        self.shape.clear();
        rows
    }

    #[cold]
    fn analyse(&mut self, sql: &[u8], context: &Context<'_>) -> Entry {
        // Otherwise each change to the catalog would leave its plans behind until the cache was full.
        if context.generation > self.generation {
            (self.cache, self.generation) = (Cache::default(), context.generation);
        }
        let source = Source::new(sql, context.mode);
        let Outcome { mut plan, textual } =
            analysis::query(source.tokens(&self.shape.tokens), context);
        if textual {
            // The shape may have dropped a row that holds a span or a lock name.
            let all = shape::all_tokens(sql, context.mode);
            if all.len() != self.shape.tokens.len() {
                let full = analysis::query(source.tokens(&all), context).plan;
                plan = Plan { lookup: None, keyed: None, ..full };
            }
        }
        if self.shape.version_gated {
            plan.keep_on_primary(PrimaryOnly::ServerSpecific);
            plan.reads.clear();
            (plan.lookup, plan.keyed) = (None, None);
        }
        let usage = Usage::new(sql, &self.shape.tokens, &plan);
        let entry = (Rc::new(plan), Rc::new(usage));
        if !textual {
            self.cache.insert(&self.shape.bytes, &entry);
        }
        entry
    }
}
