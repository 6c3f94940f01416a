//! Whether each filter could be built, and would ever be asked.

use std::sync::Arc;

use bytesize::ByteSize;

use super::report::Section;
use super::survey::Survey;
use crate::commands::grants::FOR_FILTERS;
use crate::config::Config;
use crate::filter::Memory;
use crate::output::count;
use crate::route::Rules;
use crate::sql::{Hint, Table};

pub fn judge(config: &Config, survey: Option<&Survey>) -> Section {
    let mut section = Section::new("filters");
    let mut rules = Rules::new(Arc::new(config.clone()));
    let lacks_grant = (survey.and_then(Survey::primary))
        .is_some_and(|primary| !primary.login.lacks(&[FOR_FILTERS]).is_empty());
    // They are built in the order of the file, so the first have the memory.
    let (memory, mut claims) = (Arc::<Memory>::default(), Vec::new());
    for (at, filter) in config.filters.iter().enumerate() {
        let name = filter.name();
        match survey.map(|survey| survey.filters.get(at)) {
            Some(Some(Ok(trial))) => match memory.claim(trial.size, config.filter_memory) {
                Ok(claim) => {
                    claims.push(claim);
                    let rows = count(trial.estimated_rows() as usize, "row");
                    let bytes = ByteSize(trial.size.bytes());
                    let when = if lacks_grant { " once the monitor has its grants" } else { "" };
                    section.ok(format!("{name} can be built{when}: about {rows}, in {bytes}"));
                }
                Err(trouble) => {
                    section.error(format!("{name} cannot be built: {trouble}"));
                }
            },
            Some(Some(Err(trouble))) => {
                section.error(format!("{name} cannot be built: {trouble}"));
            }
            Some(None) => {
                section.warning(format!("{name} was not checked, because of an error above"));
            }
            None => {}
        }
        let table = [Table::new(&filter.schema, &filter.table)];
        if (0..config.users.len()).all(|user| rules.policy(user, &table, Hint::default()).is_err())
        {
            section.warning(format!(
                "{name} answers only hinted reads: its table has read = \"primary\" for every user"
            ));
        }
    }
    section
}
