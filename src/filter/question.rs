//! One execution of a lookup, with the values that it compares columns with.

use std::borrow::Cow;

use super::column::{Column, Sort};
use super::key::{Charset, NoKey, Operand};
use super::keys::Keys;
use super::weights::Block;
use crate::sql::{self, Constant, Lookup, Mode, Places};
use crate::wire::Parameter;

pub struct Question<'a> {
    sql: &'a [u8],
    lookup: &'a Lookup,
    places: &'a Places,
    parameters: &'a [Parameter<'a>],
    /// For each term.
    values: Vec<Vec<Value<'a>>>,
    /// The parameters that no term has taken: those of `LIMIT`.
    first_unused: usize,
}

struct Value<'a> {
    /// `None` if the server might read it in a way that Sluice does not follow.
    operand: Option<Operand<'a>>,
    parameter: Option<&'a Parameter<'a>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// No row has any of this term's keys.
    Absent { term: usize },
    /// A row may. `is_single` says that one key was asked for.
    Maybe { is_single: bool },
    /// Not until the weights of this block have been learnt.
    Unlearnt(Block),
}

/// Why a filter cannot judge a lookup.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Doubt {
    OtherTable,
    /// A row can match without the column being equal to a constant.
    NoKey,
    /// A key is not a plain integer or string.
    NotPlain,
    /// A list of numbers and strings is compared as doubles.
    Mixed,
    /// Under `BINARY`, characters beyond ASCII have other bytes in another character set.
    Bytes,
    /// The server would convert a key, or the column cannot hold it.
    Converted,
}

/// The characters that reach the server unchanged as UTF-8, given the session's character sets.
pub fn faithful_charset(client: &str, connection_collation: &str) -> Option<Charset> {
    let sets = [Charset::named(client)?, Charset::named(connection_collation.split('_').next()?)?];
    Some(match sets {
        [Charset::Utf8mb4, Charset::Utf8mb4] => Charset::Utf8mb4,
        [Charset::Utf8mb4 | Charset::Utf8mb3, Charset::Utf8mb4 | Charset::Utf8mb3] => {
            Charset::Utf8mb3
        }
        _ => Charset::Ascii,
    })
}

impl<'a> Question<'a> {
    pub fn new(
        sql: &'a [u8],
        lookup: &'a Lookup,
        places: &'a Places,
        parameters: &'a [Parameter<'a>],
        (mode, charset): (Mode, Option<Charset>),
    ) -> Option<Self> {
        let text = |text: Cow<'a, str>| charset?.can_hold(&text).then_some(Operand::Text(text));
        let mut unused = parameters.iter();
        let mut value = |constant| {
            Some(match constant {
                Constant::Integer(value) => {
                    Value { operand: Some(Operand::Integer(value)), parameter: None }
                }
                Constant::Text(bytes) => {
                    let operand =
                        String::from_utf8(bytes.into()).ok().and_then(|own| text(own.into()));
                    Value { operand, parameter: None }
                }
                Constant::Placeholder => {
                    let parameter = unused.next()?;
                    let string = || text(str::from_utf8(parameter.string()?).ok()?.into());
                    Value {
                        operand: parameter.integer().map(Operand::Integer).or_else(string),
                        parameter: Some(parameter),
                    }
                }
                Constant::Double(_) | Constant::Null | Constant::Other => {
                    Value { operand: None, parameter: None }
                }
            })
        };
        let mut values = Vec::with_capacity(places.constants.len());
        for place in &places.constants {
            values.push(
                sql::constants(&sql[place.clone()], mode)?
                    .into_iter()
                    .map(&mut value)
                    .collect::<Option<_>>()?,
            );
        }
        let first_unused = parameters.len() - unused.len();
        Some(Self { sql, lookup, places, parameters, values, first_unused })
    }

    /// `None` if the lookup does not ask for this filter's keys in a way that it can judge.
    pub fn verdict(&self, keys: &Keys) -> Option<Verdict> {
        self.judge(&keys.column, |key| keys.may_hold(key)).ok()
    }

    pub(super) fn judge(
        &self,
        column: &Column,
        may_hold: impl Fn(&[u8]) -> bool,
    ) -> Result<Verdict, Doubt> {
        if !column.is_in(&self.lookup.table.schema, &self.lookup.table.name) {
            return Err(Doubt::OtherTable);
        }
        let is_own = |term: &sql::Term| {
            term.is_key && term.column.eq_ignore_ascii_case(column.name.as_bytes())
        };
        let term = self.lookup.terms.iter().position(is_own).ok_or(Doubt::NoKey)?;
        let values = &self.values[term];
        let first = values.first().and_then(|own| own.operand.as_ref()).ok_or(Doubt::NotPlain)?;
        let mut key = Vec::new();
        for value in values {
            let operand = value.operand.as_ref().ok_or(Doubt::NotPlain)?;
            if is_text(operand) != is_text(first) {
                return Err(Doubt::Mixed);
            }
            if self.lookup.terms[term].by_bytes
                && !matches!(operand, Operand::Text(text) if text.is_ascii())
            {
                return Err(Doubt::Bytes);
            }
            key.clear();
            match column.key_type.of_operand(operand, &mut key) {
                Ok(()) if may_hold(&key) => {
                    return Ok(Verdict::Maybe { is_single: values.len() == 1 });
                }
                Ok(()) => {}
                Err(NoKey::Unlearnt(block)) => return Ok(Verdict::Unlearnt(block)),
                Err(NoKey::Doubtful) => return Err(Doubt::Converted),
            }
        }
        Ok(Verdict::Absent { term })
    }

    pub fn first_key(&self, term: usize) -> Option<Operand<'static>> {
        self.values.get(term)?.first()?.operand.as_ref().map(Operand::to_static)
    }

    pub fn is_single(&self, term: usize) -> bool {
        self.values[term].len() == 1
    }

    /// Bytes that are equal for two lookups only if a server gives both the same reply when no row
    /// matches. They keep all of the statement but the absent keys, and other values that cannot
    /// cause an error or a warning. Returns whether any value has been kept.
    pub fn signature(&self, absent_term: usize, column: &Column, out: &mut Vec<u8>) -> bool {
        let mut has_values = false;
        let mut put = |mark: u8, bytes: &[u8]| {
            out.push(mark);
            out.extend((bytes.len() as u32).to_le_bytes());
            out.extend_from_slice(bytes);
        };
        let mut copied = self.places.whole.start;
        for (term, (place, values)) in self.places.constants.iter().zip(&self.values).enumerate() {
            put(b's', &self.sql[copied..place.start]);
            copied = place.end;
            let sort = column.sort_of(&self.lookup.terms[term].column);
            let is_harmless =
                term == absent_term || values.iter().all(|value| value.is_harmless_for(sort));
            if !is_harmless {
                has_values = true;
                put(b's', &self.sql[place.clone()]);
            }
            for value in values {
                let is_long = |operand: &Operand<'_>| matches!(operand, Operand::Text(text) if term == absent_term && text.chars().count() > column.length);
                let operand = value.operand.as_ref();
                put(
                    b'0' + operand.map_or(0, |operand| {
                        1 + u8::from(is_text(operand)) + u8::from(is_long(operand))
                    }),
                    &[],
                );
                if let Some(parameter) = value.parameter {
                    put(b't', &parameter.kind);
                    if !is_harmless && let Some(bytes) = parameter.value {
                        put(b'v', bytes);
                    }
                }
            }
        }
        put(b's', &self.sql[copied..self.places.whole.end]);
        for parameter in &self.parameters[self.first_unused..] {
            put(b't', &parameter.kind);
            parameter.value.into_iter().for_each(|bytes| put(b'v', bytes));
        }
        has_values
    }
}

fn is_text(operand: &Operand<'_>) -> bool {
    matches!(operand, Operand::Text(_))
}

impl Value<'_> {
    fn is_harmless_for(&self, sort: Sort) -> bool {
        match (sort, &self.operand) {
            (Sort::Number, Some(Operand::Integer(_))) => true,
            (Sort::Number, Some(Operand::Text(text))) => {
                text.parse::<u32>().is_ok() && !text.starts_with('+')
            }
            (Sort::Text, Some(Operand::Text(text))) => text.is_ascii(),
            (Sort::Time, Some(Operand::Text(text))) => is_plain_time(text),
            (Sort::Time, None) => {
                self.parameter.and_then(Parameter::time).is_some_and(|time| is_plain_time(&time))
            }
            _ => false,
        }
    }
}

/// Whether it is a real `YYYY-MM-DD[ hh:mm:ss[.ffffff]]` that any date or time column can hold.
fn is_plain_time(text: &str) -> bool {
    let text = if text.len() == "YYYY-MM-DD".len() {
        Cow::from(format!("{text} 00:00:00"))
    } else {
        text.into()
    };
    ("1971".."2038").contains(&&*text)
        && text.len() <= "YYYY-MM-DD hh:mm:ss.ffffff".len()
        && text.get(10..11) == Some(" ")
        && text.get(17..18).is_some_and(|tens| tens < "6")
        && text.ends_with(|last: char| last.is_ascii_digit())
        && text.bytes().skip(20).all(|byte| byte.is_ascii_digit())
        && humantime::parse_rfc3339_weak(&text).is_ok()
}
