//! Answering with a server's earlier reply.

use std::sync::Arc;

use super::leftovers::{SavedWarnings, Warnings, WarningsAfter};
use super::memo::{Asker, Remembered};
use super::request::Request;
use super::statement::Planned;
use super::{End, Session, Side};
use crate::cluster::{PRIMARY, View};
use crate::net::LinkError;
use crate::route::Reason;
use crate::wire::{Expect, Outcome, Reply};

impl Session {
    /// Has the primary answer, unless it has answered the very same before. Returns whether the
    /// answer was anything but an error.
    pub(super) async fn ask_primary(
        &mut self,
        request: &mut Request,
        planned: &Planned,
        reason: Reason,
    ) -> Result<bool, End> {
        let repeatable = planned.plan.repeatable && self.is_free();
        let command = repeatable.then(|| request.as_repeated(&self.settings)).flatten();
        let remembered = command.as_ref().and_then(|own| self.recall_reply(&planned.view, own));
        let Some(remembered) = remembered else {
            return self.run_on_primary(request, planned, command.as_deref(), reason).await;
        };
        self.count(planned, PRIMARY, Reason::Repeated);
        self.settings = remembered.settings_after.clone();
        self.answer_with(&remembered.reply, remembered.warnings.clone(), request, planned)
            .await
            .map(|()| true)
    }

    /// Answers with a server's earlier reply, and the warnings that went with it.
    pub(super) async fn answer_with(
        &mut self,
        reply: &[u8],
        warnings: Option<Arc<SavedWarnings>>,
        request: &Request,
        Planned { plan, view, .. }: &Planned,
    ) -> Result<(), End> {
        let (reply, outcome) = self.renumber(reply, request.expect(), request.next)?;
        self.set_status(&outcome);
        self.leftovers.record(plan, &outcome, Side::Primary);
        self.repeat_warnings(
            warnings,
            WarningsAfter::of(plan, &outcome, view.primary.dialect.mariadb),
        );
        Ok(self.client.write(&reply).await?)
    }

    pub(super) fn asker(&self) -> Asker {
        Asker { profile: self.profile, settings: self.settings.clone() }
    }

    pub(super) fn recall_reply(&self, view: &View, command: &[u8]) -> Option<Arc<Remembered>> {
        self.worker.shared.memo.get(view.version, &self.asker(), command)
    }

    /// Keeps the reply to a command that was sent under `view`, with the session's state after it.
    pub(super) fn remember_reply(
        &self,
        view: &View,
        asker: Asker,
        command: &[u8],
        reply: Box<[u8]>,
        warned: bool,
    ) {
        let warnings = self.leftovers.warnings.saved().filter(|_| warned).cloned();
        if warnings.is_some() == warned {
            let entry = Remembered { reply, settings_after: self.settings.clone(), warnings };
            self.worker.shared.memo.insert(view.version, asker, command, entry);
        }
    }

    pub(super) fn repeat_warnings(
        &mut self,
        warnings: Option<Arc<SavedWarnings>>,
        after: WarningsAfter,
    ) {
        if after != WarningsAfter::Kept {
            self.leftovers.warnings = warnings.map_or(Warnings::None, Warnings::Saved);
        }
    }

    /// A copy of a whole reply, numbered from `next`.
    pub(super) fn renumber(
        &self,
        reply: &[u8],
        expect: Expect,
        next: u8,
    ) -> Result<(Vec<u8>, Outcome), LinkError> {
        let mut bytes = reply.to_vec();
        let mut scanner = Reply::new(expect, self.profile.capabilities, next);
        scanner.scan(&mut bytes)?;
        Ok((bytes, scanner.outcome))
    }
}
