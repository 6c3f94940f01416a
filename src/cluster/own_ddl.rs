//! Table DDL that has run through Sluice. If it accounts for all that the server has counted,
//! nobody else has changed anything, and only its tables need loading again.

use parking_lot::Mutex;

use crate::sql::ExactName;

/// Statements past this many are left out, and so count as someone else's.
const MOST_NAMES: usize = 4096;

#[derive(Default)]
pub struct OwnDdl(Mutex<State>);

#[derive(Default)]
struct State {
    begun: u64,
    running: usize,
    succeeded: Succeeded,
    has_other: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct Succeeded {
    pub statements: u64,
    pub tables: Vec<ExactName>,
}

/// A statement that the server may or may not have counted yet.
pub struct Running<'a> {
    log: &'a OwnDdl,
    tables: &'a [ExactName],
}

/// A moment at which none was running.
#[derive(Clone, Copy, PartialEq)]
pub struct Lull(u64);

impl OwnDdl {
    pub fn begin<'a>(&'a self, tables: &'a [ExactName]) -> Running<'a> {
        let mut state = self.0.lock();
        state.begun += 1;
        state.running += 1;
        Running { log: self, tables }
    }

    /// DDL of another kind has ended, or some whose outcome is not a plain success.
    pub(super) fn note_other(&self) {
        self.0.lock().has_other = true;
    }

    pub(super) fn lull(&self) -> Option<Lull> {
        let state = self.0.lock();
        (state.running == 0).then_some(Lull(state.begun))
    }

    /// What has succeeded since the last call, if that is all, and nothing has run since `lull`.
    pub(super) fn take(&self, lull: Option<Lull>) -> Option<Succeeded> {
        let mut state = self.0.lock();
        let succeeded = std::mem::take(&mut state.succeeded);
        (!std::mem::take(&mut state.has_other) && lull == Some(Lull(state.begun)))
            .then_some(succeeded)
    }
}

impl Running<'_> {
    /// Only then is it certain that the server has counted it.
    pub fn succeed(self) {
        let succeeded = &mut self.log.0.lock().succeeded;
        if succeeded.tables.len() + self.tables.len() <= MOST_NAMES {
            succeeded.statements += 1;
            succeeded.tables.extend_from_slice(self.tables);
        }
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.log.0.lock().running -= 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_successes_count_and_only_if_none_ran_while_the_counters_were_read() {
        let log = OwnDdl::default();
        let tables = vec![ExactName { schema: (*b"shop").into(), name: (*b"item").into() }];
        log.begin(&tables).succeed();
        drop(log.begin(&tables));
        let expected = Succeeded { statements: 1, tables: tables.clone() };
        assert_eq!(log.take(log.lull()), Some(expected));

        let lull = log.lull();
        log.begin(&tables).succeed();
        assert_eq!(log.take(lull), None);
        let running = log.begin(&tables);
        assert_eq!(log.take(log.lull()), None);
        drop(running);
        log.note_other();
        assert_eq!(log.take(log.lull()), None);
        assert_eq!(log.take(log.lull()), Some(Succeeded::default()));
    }
}
