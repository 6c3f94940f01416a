//! Follows the names in a statement through the catalog, to all that they read, write and run.

use std::collections::BTreeSet;

use foldhash::HashSet;

use super::analysis::{Body, Event, Facts, Reference, Usage};
use super::catalog::{Catalog, Relation, Storage, is_system_schema};
use super::plan::Transaction;
use super::plan::{Change, Effect, ExactName, InsertId, Lasting, Plan, PrimaryOnly, Table};

/// What runs a body.
#[derive(Clone, Copy, PartialEq)]
enum Runner {
    /// A view or a column default.
    Expression,
    Trigger,
    Function,
    Procedure,
}

struct Resolver<'a> {
    catalog: &'a Catalog,
    plan: Plan,
    reads: BTreeSet<Table>,
    writes: BTreeSet<Table>,
    unlisted: BTreeSet<ExactName>,
    /// Each reference is followed once, which also ends cycles.
    seen: HashSet<Reference>,
    pending: Vec<Reference>,
}

pub fn resolve(facts: Facts, catalog: &Catalog) -> Plan {
    let names_tables = facts.plan.uses_tables;
    let mut resolver = Resolver {
        catalog,
        plan: facts.plan,
        reads: BTreeSet::new(),
        writes: BTreeSet::new(),
        unlisted: BTreeSet::new(),
        seen: HashSet::default(),
        pending: facts.references.into_iter().collect(),
    };
    while let Some(reference) = resolver.pending.pop() {
        if resolver.seen.insert(reference.clone()) {
            resolver.follow(reference);
        }
    }
    let Resolver { mut plan, reads, writes, unlisted, .. } = resolver;
    if plan.primary_only.is_none() {
        plan.reads = reads.into_iter().collect();
    } else if plan.primary_only == Some(PrimaryOnly::Write) || !writes.is_empty() {
        plan.logging.source_tables = reads.into_iter().collect();
    }
    plan.only_functions_use_tables = plan.uses_tables && !names_tables && !plan.compound;
    plan.logging.ddl_targets.sort_unstable();
    plan.logging.ddl_targets.dedup();
    plan.writes.tables = writes.into_iter().collect();
    plan.writes.unlisted = unlisted.into_iter().collect();
    if plan.uses_tables && plan.transaction == Transaction::Apart {
        plan.transaction = Transaction::Joins;
    }
    plan
}

impl Resolver<'_> {
    fn follow(&mut self, Reference { usage, name }: Reference) {
        let catalog = self.catalog;
        let table = name.as_ref().map(ExactName::to_table);
        match usage {
            Usage::Procedure => match table.and_then(|name| catalog.procedure(&name)) {
                Some(bodies) => self.run_all(bodies, Runner::Procedure),
                None => self.run_unknown(Runner::Procedure),
            },
            Usage::Function | Usage::Lookalike | Usage::Namesake => {
                match table.and_then(|name| catalog.function(&name)) {
                    Some(bodies) => self.run_all(bodies, Runner::Function),
                    None if usage == Usage::Namesake => {}
                    None if usage == Usage::Lookalike && catalog.is_loaded() => {}
                    None => self.run_unknown(Runner::Function),
                }
            }
            _ => match table.and_then(|table| Some((catalog.relation(&table)?, table))) {
                Some((relation, table)) => self.use_relation(usage, table, relation),
                None => self.use_unlisted(usage, name),
            },
        }
    }

    fn use_unlisted(&mut self, usage: Usage, name: Option<ExactName>) {
        let reads = match usage {
            Usage::Read => true,
            Usage::Write(_) | Usage::Rebuild | Usage::Lock => false,
            _ => return,
        };
        let schema = name.as_ref().map(|name| String::from_utf8_lossy(&name.schema).to_lowercase());
        if schema.as_deref().is_some_and(is_system_schema) {
            self.plan.keep_on_primary(PrimaryOnly::ServerSpecific);
            if name.is_some_and(|name| lists_session_variables(&name.name)) {
                self.plan.read_insert_id();
                self.plan.hides_last_gtid = true;
            }
            // Rows there define routines and time zones, which any read may depend on.
            self.plan.writes.everything |= !reads && schema.as_deref() == Some("mysql");
            return;
        }
        self.plan.keep_on_primary(PrimaryOnly::UnknownTable);
        self.plan.logging.uses_unlisted_table = true;
        // What a loaded catalog lacks is missing or temporary. Otherwise it may be a view that writes.
        let may_write = !reads || !self.catalog.is_loaded();
        if let Some(name) = name {
            self.unlisted.extend(may_write.then_some(name));
            return;
        }
        self.plan.writes.everything |= may_write;
        for (table, relation) in self.catalog.non_ascii_relations() {
            self.use_relation(usage, table.clone(), relation);
        }
    }

    fn use_relation(&mut self, usage: Usage, table: Table, relation: &Relation) {
        if usage == Usage::Lock {
            return self.lock_relation(table, relation);
        }
        self.run_all(&relation.views, Runner::Expression);
        match usage {
            Usage::Write(_) | Usage::Rebuild => {
                self.writes.insert(table);
                self.plan.writes.immediate |= relation.storage >= Storage::Immediate;
                self.plan.writes.everything |= relation.storage == Storage::Alias;
            }
            _ => {
                self.reads.insert(table);
                self.plan.sensitivity |= relation.sensitivity;
                if relation.storage >= Storage::Local {
                    self.plan.keep_on_primary(PrimaryOnly::ServerSpecific);
                }
            }
        }
        if matches!(usage, Usage::Write(Event::Insert) | Usage::Defaults) {
            self.run_all(&relation.defaults, Runner::Expression);
        }
        if matches!(usage, Usage::Write(_) | Usage::Defaults) {
            let under = relation.views.iter().flat_map(|view| &view.facts().references);
            let tables = under.filter(|reference| reference.usage == Usage::Read);
            self.pending.extend(tables.map(|table| Reference { usage, name: table.name.clone() }));
        }
        let Usage::Write(event) = usage else { return };
        for (_, trigger) in relation.triggers.iter().filter(|(on, _)| *on == event) {
            self.run(trigger, Runner::Trigger);
        }
        for cascade in relation.cascades.iter().filter(|cascade| cascade.on == event) {
            let name = Some(cascade.child.clone());
            self.pending.push(Reference { usage: Usage::Write(cascade.causes), name });
        }
    }

    /// The server also locks the tables under a view, and those that a table's triggers write.
    fn lock_relation(&mut self, table: Table, relation: &Relation) {
        self.writes.insert(table);
        let under_views = (relation.views.iter().flat_map(|view| &view.facts().references))
            .filter(|reference| reference.usage == Usage::Read);
        let of_triggers = (relation.triggers.iter().flat_map(|(_, body)| &body.facts().references))
            .filter(|reference| matches!(reference.usage, Usage::Write(_)));
        let lock = |reference: &Reference| Reference { usage: Usage::Lock, ..reference.clone() };
        self.pending.extend(under_views.chain(of_triggers).map(lock));
    }

    fn run_all(&mut self, bodies: &[Body], runner: Runner) {
        bodies.iter().for_each(|body| self.run(body, runner));
    }

    fn run(&mut self, body: &Body, runner: Runner) {
        let facts = body.facts();
        self.pending.extend(facts.references.iter().cloned());
        self.absorb(&facts.plan, runner);
    }

    fn run_unknown(&mut self, runner: Runner) {
        self.absorb(&Plan::anything(), runner);
    }

    fn absorb(&mut self, body: &Plan, runner: Runner) {
        let plan = &mut self.plan;
        plan.merge_part(body);
        plan.writes.assigns_only = None;
        let reason = match runner {
            Runner::Expression => body.primary_only,
            _ => Some(PrimaryOnly::Routine),
        };
        plan.primary_only = plan.primary_only.or(reason);
        plan.selects_unseen |= body.selects_unseen && runner == Runner::Procedure;
        // The server refuses DDL in all but procedures, so unknown code need not reload the catalog.
        if runner == Runner::Procedure || body.change == Change::Logins {
            plan.change = plan.change.max(body.change);
        }
        plan.insert_id = plan.insert_id.max(match (runner, body.insert_id) {
            // The server restores the value when a trigger ends.
            (Runner::Trigger, InsertId::Untouched | InsertId::Generates) => InsertId::Reads,
            (_, InsertId::Generates) => InsertId::Assigns,
            (_, other) => other,
        });
        let mut leaves_state = body.changes_settings;
        for effect in body.effects.iter().filter(|effect| !effect.releases()) {
            leaves_state = true;
            match effect {
                Effect::SetsLogging
                | Effect::Lasting(Lasting::Role | Lasting::Unknown)
                | Effect::Prepare { text: None, .. } => plan.add_effect(effect.clone()),
                _ => {}
            }
        }
        if leaves_state {
            plan.add_effect(Effect::Lasting(Lasting::Routine));
        }
    }
}

/// Whether the system table `name` has the values of the session's system variables.
fn lists_session_variables(name: &[u8]) -> bool {
    ["session_variables", "system_variables", "variables_by_thread"]
        .iter()
        .any(|known| name.eq_ignore_ascii_case(known.as_bytes()))
}
