//! The queries that read a column, in pages that hold no lock and no long snapshot.

use super::Trouble;
use super::column::{Column, MOST_UNPAGED, Paging, quoted};
use super::throttle::Throttle;
use crate::cluster::Probe;
use crate::wire::RawRows;

const PAGE: usize = 10_000;
/// Rows that the server passes over for one query of a count.
const COUNTED_AT_ONCE: u64 = 100_000;

/// Values then come in the column's own character set, as they do in the binary log.
pub async fn set_up(probe: &mut Probe) -> Result<(), Trouble> {
    probe.patient_rows("SET character_set_results = NULL").await?;
    Ok(())
}

pub async fn isolate(probe: &mut Probe, level: &str) -> Result<(), Trouble> {
    probe.patient_rows(&format!("SET SESSION TRANSACTION ISOLATION LEVEL {level}")).await?;
    Ok(())
}

pub struct Page {
    /// Each starts with the key.
    pub rows: RawRows,
    /// The value, as SQL, that the next page starts after. `None` if this is the last.
    pub next: Option<String>,
}

/// Rows that tie with a page's last have an equal key, so the next page can start after them.
pub async fn read(
    column: &Column,
    after: Option<&str>,
    probe: &mut Probe,
) -> Result<Page, Trouble> {
    let key = quoted(&column.name);
    let Some(paging) = &column.paging else {
        let sql = format!("SELECT {key} FROM {} LIMIT {}", column.table_in_sql(), MOST_UNPAGED + 1);
        let rows = probe.raw_rows(&sql).await?;
        let is_whole = rows.count() <= MOST_UNPAGED;
        return is_whole.then_some(Page { rows, next: None }).ok_or_else(Trouble::unpageable);
    };
    let order = quoted(&paging.column);
    let columns = if column.is_paged_by_another() { format!("{key}, {order}") } else { key };
    let from = rows_after(column, paging, after);
    let sql = format!("SELECT {columns} {from} ORDER BY {order} LIMIT {PAGE}");
    let rows = probe.raw_rows(&sql).await?;
    let next = if rows.count() < PAGE as u64 { None } else { Some(bookmark(paging, &rows)?) };
    Ok(Page { rows, next })
}

/// The rows in all further pages. The server sends none of them.
pub async fn count_after(
    column: &Column,
    after: Option<&str>,
    probe: &mut Probe,
    throttle: &mut Throttle,
) -> Result<u64, Trouble> {
    let (Some(paging), Some(after)) = (&column.paging, after) else { return Ok(0) };
    let (order, mut after, mut count) = (quoted(&paging.column), after.to_owned(), 0);
    loop {
        let (from, skipped) = (rows_after(column, paging, Some(&after)), COUNTED_AT_ONCE - 1);
        let sql = format!("SELECT {order} {from} ORDER BY {order} LIMIT {skipped}, 1");
        let last = probe.raw_rows(&sql).await?;
        if last.count() == 0 {
            let rest = probe.patient_rows(&format!("SELECT COUNT(*) {from}")).await?;
            return Ok(rest.number(0, 0).unwrap_or(0u64).saturating_add(count));
        }
        (after, count) = (bookmark(paging, &last)?, count + COUNTED_AT_ONCE);
        throttle.yield_to_load(COUNTED_AT_ONCE, probe).await?;
    }
}

fn rows_after(column: &Column, paging: &Paging, after: Option<&str>) -> String {
    let (index, order) = (quoted(&paging.index), quoted(&paging.column));
    let start = after.map_or("IS NOT NULL".to_owned(), |value| format!("> {value}"));
    format!("FROM {} FORCE INDEX ({index}) WHERE {order} {start}", column.table_in_sql())
}

/// The last value of the last row, as SQL.
fn bookmark(paging: &Paging, rows: &RawRows) -> Result<String, Trouble> {
    let literal = |value: Vec<u8>| match &paging.string_affixes {
        Some((before, after)) => Some(format!("{before}x'{}'{after}", hex::encode(value))),
        None => str::from_utf8(&value).ok()?.parse::<i128>().ok().map(|number| number.to_string()),
    };
    rows.last_value()?.and_then(literal).ok_or_else(Trouble::undecodable)
}
