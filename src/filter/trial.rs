//! All that building a filter checks, without the scan, for `sluice check` and `sluice explain`.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use super::column::{Column, MOST_UNPAGED};
use super::key::KeyType;
use super::weights::Block;
use super::{Doubt, FilterSet, Memory, Question, Size, Trouble, Verdict, upkeep};
use crate::cluster::Probe;
use crate::config;
use crate::net::LinkError;
use crate::route::WriteSet;
use crate::sql::Writes;

/// A filter that could be built.
pub struct Trial {
    config: config::Filter,
    column: Column,
    pub size: Size,
}

impl Trial {
    pub async fn run(probe: &mut Probe, config: &config::Filter) -> Result<Self, Trouble> {
        upkeep::check_conditions(probe).await?;
        upkeep::position(probe).await?;
        let mut column = Column::load(probe, config).await?;
        let size = Size::new(column.estimated_rows, config.capacity, config.error_rate);
        column.learn(Block::ASCII, probe).await?;
        // Weights tell which keys are equal. With no keys, none need be learnt.
        if let KeyType::Text { weights, .. } = &mut column.key_type {
            *weights = None;
        }
        Ok(Self { config: config.clone(), column, size })
    }

    /// As [`Self::run`], if it fits in memory beside the filters that come before it in the file.
    pub async fn run_among(
        probe: &mut Probe,
        filter: &config::Filter,
        config: &config::Config,
    ) -> Result<Self, Trouble> {
        let (memory, mut claims) = (Arc::<Memory>::default(), Vec::new());
        for earlier in config.filters.iter().take_while(|&earlier| earlier != filter) {
            match Self::run(probe, earlier).await {
                Ok(trial) => claims.extend(memory.claim(trial.size, config.filter_memory)),
                Err(lost @ Trouble::Link(LinkError::Io(_))) => return Err(lost),
                Err(_) => {}
            }
        }
        let trial = Self::run(probe, filter).await?;
        memory.claim(trial.size, config.filter_memory).map(|_| trial)
    }

    /// Reads a table that has no index to page by, since the estimate of its rows may be low.
    pub async fn check_rows(&self, probe: &mut Probe) -> Result<(), Trouble> {
        let table = self.column.table_in_sql();
        let beyond = format!("SELECT 1 FROM {table} LIMIT 1 OFFSET {MOST_UNPAGED}");
        if self.column.paging.is_none() && !probe.patient_rows(&beyond).await?.rows.is_empty() {
            return Err(Trouble::unpageable());
        }
        Ok(())
    }

    pub fn estimated_rows(&self) -> u64 {
        self.column.estimated_rows
    }

    pub fn has_integer_keys(&self) -> bool {
        matches!(self.column.key_type, KeyType::Integer(_))
    }

    /// If the keys are absent: the lookup's signature, and whether that holds values.
    pub fn judge(&self, question: &Question<'_>) -> Result<(Vec<u8>, bool), Doubt> {
        let Verdict::Absent { term } = question.judge(&self.column, |_| false)? else {
            return Err(Doubt::NotPlain);
        };
        let mut signature = Vec::new();
        let has_values = question.signature(term, &self.column, &mut signature);
        Ok((signature, has_values))
    }

    pub fn is_held_back_by(&self, writes: &Writes) -> bool {
        let alone = FilterSet::default().with(std::slice::from_ref(&self.config));
        alone.0.iter().for_each(|own| own.is_generated.store(self.column.is_generated, SeqCst));
        let mut stamps = WriteSet::default();
        alone.stamp(writes, &mut stamps);
        !stamps.is_empty()
    }
}
