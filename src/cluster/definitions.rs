//! The rows that the catalog is built from, kept so that DDL on one table needs only its own again.

use std::sync::Arc;

use super::Probe;
use crate::net::LinkError;
use crate::sql::queries::{Part, QUERIES};
use crate::sql::{Catalog, Dialect, ExactName};
use crate::wire::Row;

/// Beyond this many tables, asking for all takes less time.
const MOST_APART: usize = 64;

pub struct Definitions(Arc<Vec<Vec<Row>>>);

impl Definitions {
    pub async fn load(probe: &mut Probe) -> Result<Self, LinkError> {
        let mut results = Vec::new();
        for query in QUERIES {
            results.push(probe.patient_rows(query).await?.rows);
        }
        Ok(Self(Arc::new(results)))
    }

    /// After DDL that has changed no other tables than these.
    pub async fn reload(
        mut self,
        probe: &mut Probe,
        mut tables: Vec<ExactName>,
    ) -> Result<Self, LinkError> {
        let folding = probe.facts.global("lower_case_table_names");
        for table in tables.iter_mut().filter(|_| folding == "1") {
            table.schema.make_ascii_lowercase();
            table.name.make_ascii_lowercase();
        }
        // With 2, a name is stored as it was first written, which these need not be.
        let is_exact = matches!(folding, "0" | "1");
        tables.sort_unstable();
        tables.dedup();
        let parts: Option<Vec<_>> = tables.iter().map(Part::all_of).collect();
        let Some(parts) = parts.filter(|parts| is_exact && parts.len() <= MOST_APART) else {
            return Self::load(probe).await;
        };
        for part in parts.iter().flatten() {
            let rows = probe.patient_rows(&part.query).await?.rows;
            part.replace(Arc::make_mut(&mut self.0).as_mut_slice(), rows);
        }
        Ok(self)
    }

    pub async fn catalog(&self, dialect: Dialect) -> Result<Catalog, LinkError> {
        let results = self.0.clone();
        // Off this thread, which must keep probing.
        (tokio::task::spawn_blocking(move || Catalog::build(dialect, &results)).await)
            .map_err(|error| LinkError::Unusable(error.to_string()))
    }
}
