//! Errands that lookups leave for the upkeep thread. Chief among them is the tripwire, which asks
//! the primary for a sample of the keys that a filter has called absent.

use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::Instant;
use tracing::{debug, error};

use super::column::quoted;
use super::keeper::{Keeper, Keepers};
use super::key::{KeyType, Operand};
use super::keys::Keys;
use super::weights::Block;
use super::{Filters, Trouble};
use crate::cluster::{Cluster, Probe};

/// The share of stopped lookups that is offered for checking.
pub const ONE_IN: u64 = 1000;
/// After a check, at least this long passes, and a hundred times what it took.
const LEAST_PAUSE: Duration = Duration::from_millis(100);

pub enum Errand {
    Check(Arc<Keys>, Operand<'static>),
    Learn(Arc<Keys>, Block),
}

pub async fn run(
    cluster: &Cluster,
    filters: &Filters,
    keepers: &Keepers,
    errands: &mut mpsc::Receiver<Errand>,
) -> Infallible {
    let (mut connection, mut next_check) = (None, Instant::now());
    loop {
        let Some(errand) = errands.recv().await else { return std::future::pending().await };
        let started = Instant::now();
        if matches!(errand, Errand::Check(..)) && started < next_check {
            continue;
        }
        let done: Result<Probe, Trouble> = async {
            let mut probe = match connection.take() {
                Some(probe) => probe,
                None => Probe::connect_to_primary(cluster).await?,
            };
            match errand {
                Errand::Learn(keys, block) => keys.column.learn(block, &mut probe).await?,
                Errand::Check(keys, key) => {
                    let asked = Instant::now();
                    let found = !probe.patient_rows(&query(&keys, &key)).await?.rows.is_empty();
                    next_check = Instant::now() + LEAST_PAUSE.max(100 * asked.elapsed());
                    if found {
                        judge(cluster, filters, keepers, &keys, &key).await;
                    }
                }
            }
            Ok(probe)
        }
        .await;
        connection = done.inspect_err(|trouble| debug!("a filter's errand failed: {trouble}")).ok();
    }
}

fn query(keys: &Keys, key: &Operand<'_>) -> String {
    let value = match (key, &keys.column.key_type) {
        (Operand::Integer(value), _) => value.to_string(),
        (Operand::Bytes(bytes), _) => format!("x'{}'", hex::encode(bytes)),
        (Operand::Text(text), KeyType::Binary) => format!("x'{}'", hex::encode(&**text)),
        (Operand::Text(digits), KeyType::Integer(_)) => digits.to_string(),
        (Operand::Text(text), KeyType::Text { .. }) => {
            format!("_utf8mb4 x'{}'", hex::encode(&**text))
        }
    };
    format!(
        "SELECT 1 FROM {} WHERE {} IN ({value}) LIMIT 1",
        keys.column.table_in_sql(),
        quoted(&keys.column.name)
    )
}

/// The server has the row. It may be new, so the filter is wrong only if it still lacks the key
/// once the follower has passed the moment at which the row was seen.
async fn judge(
    cluster: &Cluster,
    filters: &Filters,
    keepers: &Keepers,
    keys: &Arc<Keys>,
    key: &Operand<'_>,
) {
    filters.pass(cluster.now()).await;
    let mut canonical = Vec::new();
    let is_missing =
        keys.column.key_type.of_operand(key, &mut canonical).is_ok() && !keys.may_hold(&canonical);
    let is_serving =
        |keeper: &&Rc<Keeper>| keeper.filter().keys().is_some_and(|own| Arc::ptr_eq(&own, keys));
    if is_missing && let Some(keeper) = keepers.borrow().iter().find(is_serving) {
        let filter = &keeper.filter().name;
        error!(
            filter,
            "THE FILTER HID A ROW: the primary has a key that is not in its binary log. Lookups of \
             such keys found nothing. Look for writers that set sql_log_bin = 0"
        );
        keeper.filter().mismatches.fetch_add(1, Relaxed);
        keeper.stand_down("it lacked a key that the primary has, so it will be built again");
    }
}
