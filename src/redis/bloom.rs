//! The replies of RedisBloom's commands.

use super::batch::Pace;
use super::command::{Bloom, is};
use super::decoder::Request;
use super::replies::{Replies, quoted};
use crate::filter::{Inquiry, Keys};

/// RedisBloom's default. Some clients cannot read the null of a filter that does not grow, and
/// Sluice's do grow, by being built again.
const EXPANSION: u64 = 2;

/// `filter` is the one that the request names, if there is such a one.
pub async fn answer(
    command: Bloom,
    request: Request<'_>,
    filter: Option<&mut Inquiry<'_>>,
    pace: &mut Pace,
    out: &mut Replies,
) {
    let Some(filter) = filter else {
        return out.error(&format!(
            "ERR not found: Sluice has no filter {}; a filter's name is schema.table.column",
            quoted(request.word(1))
        ));
    };
    match command {
        Bloom::Exists | Bloom::ExistsEach => {
            let values = request.words_from(2);
            if command == Bloom::ExistsEach {
                out.array(values.len());
            }
            for value in values {
                out.boolean(filter.may_hold(value).await);
                pace.spend(value.len()).await;
            }
        }
        Bloom::Info => info(filter.keys().as_deref(), request.words_from(2).next(), out),
        Bloom::Card => match filter.keys() {
            Some(keys) => out.integer(keys.count() as i64),
            // A 0 would say that the table is empty.
            None => out.error("ERR the filter is not built; sluice status says why"),
        },
    }
}

fn info(keys: Option<&Keys>, field: Option<&[u8]>, out: &mut Replies) {
    let fields = [
        ("capacity", "Capacity", keys.map_or(0, Keys::capacity)),
        ("size", "Size", keys.map_or(0, |keys| keys.bytes() as u64)),
        ("filters", "Number of filters", keys.is_some().into()),
        ("items", "Number of items inserted", keys.map_or(0, Keys::count)),
        ("expansion", "Expansion rate", EXPANSION),
    ];
    let wanted = fields.iter().filter(|(name, ..)| field.is_none_or(|word| is(word, name)));
    let has_labels = field.is_none() || out.is_resp3;
    match wanted.clone().count() {
        0 => out.error("ERR Invalid information value"),
        count if has_labels => out.map(count),
        count => out.array(count),
    }
    for &(_, label, value) in wanted {
        if has_labels {
            out.status(label);
        }
        out.integer(value as i64);
    }
}
