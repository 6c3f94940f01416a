//! Typed access to the TOML tree. Every table and value knows its line and key.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::error::{ConfigError, Result, line_at};
use super::keys;

#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub text: &'a str,
    pub path: &'a Path,
}

/// A section of the file, or its top level. It holds no unknown key.
pub(super) struct Table<'a> {
    source: Source<'a>,
    name: String,
    /// Where its header is. The top level has none.
    offset: Option<usize>,
    entries: &'a DeTable<'a>,
}

impl<'a> Table<'a> {
    pub fn root(source: Source<'a>, entries: &'a DeTable<'a>) -> Result<Self> {
        Self::unchecked_root(source, entries).without_unknown_keys()
    }

    /// The top level, for a reader of one section, to whom mistakes in the others do not matter.
    pub fn unchecked_root(source: Source<'a>, entries: &'a DeTable<'a>) -> Self {
        Self { source, name: keys::TOP.into(), offset: None, entries }
    }

    fn without_unknown_keys(self) -> Result<Self> {
        let unknown = self.entries.keys().filter(|key| !keys::allows(&self.name, key.get_ref()));
        let Some(key) = unknown.min_by_key(|key| key.span().start) else { return Ok(self) };
        Err(ConfigError::new(self.source.path, keys::advice(&self.name, key.get_ref()))
            .at(self.source.text.as_bytes(), key.span().start)
            .about(&self.full_key(&key.get_ref().escape_debug().to_string())))
    }

    fn full_key(&self, key: &str) -> String {
        if self.name == keys::TOP { key.into() } else { format!("{}.{key}", self.name) }
    }

    pub fn line(&self) -> usize {
        line_at(self.source.text.as_bytes(), self.offset.unwrap_or(0))
    }

    pub fn get(&self, key: &str) -> Option<Value<'a>> {
        let node = self.entries.get(key)?;
        Some(Value { source: self.source, key: self.full_key(key), node })
    }

    pub fn optional<T>(
        &self,
        key: &str,
        read: impl FnOnce(&Value<'a>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(key).as_ref().map(read).transpose()
    }

    pub fn required(&self, key: &str, example: &str) -> Result<Value<'a>> {
        self.get(key).ok_or_else(|| self.missing(key, &format!("a line such as {key} = {example}")))
    }

    pub fn missing(&self, key: &str, wanted: &str) -> ConfigError {
        self.error(format!("missing; add {wanted}")).about(&self.full_key(key))
    }

    pub fn error(&self, message: impl Into<String>) -> ConfigError {
        let error = ConfigError::new(self.source.path, message).about(&self.name);
        match self.offset {
            Some(offset) => error.at(self.source.text.as_bytes(), offset),
            None => error,
        }
    }

    /// A `[section]`.
    pub fn section(&self, key: &str) -> Result<Option<Table<'a>>> {
        self.optional(key, |value| match value.node.get_ref() {
            DeValue::Array(_) => {
                Err(value.error(format!("there is only one: write [{key}], in single brackets")))
            }
            _ => value.table(&format!("a [{key}] section")),
        })
    }

    /// Each `[[section]]`.
    pub fn sections(&self, key: &str) -> Result<Vec<Table<'a>>> {
        let Some(value) = self.get(key) else { return Ok(Vec::new()) };
        if value.node.get_ref().is_table() {
            return Err(value.error(format!("write [[{key}]], in double brackets, for each one")));
        }
        value.items().iter().map(|item| item.table(&format!("a [[{key}]] section"))).collect()
    }
}

pub(super) struct Value<'a> {
    source: Source<'a>,
    key: String,
    node: &'a Spanned<DeValue<'a>>,
}

impl<'a> Value<'a> {
    pub fn line(&self) -> usize {
        line_at(self.source.text.as_bytes(), self.node.span().start)
    }

    pub fn error(&self, message: impl Into<String>) -> ConfigError {
        ConfigError::new(self.source.path, message)
            .at(self.source.text.as_bytes(), self.node.span().start)
            .about(&self.key)
    }

    pub fn expected(&self, wanted: impl Display) -> ConfigError {
        self.error(format!("expected {wanted}"))
    }

    fn wrong_type(&self, wanted: impl Display) -> ConfigError {
        let found = match self.node.get_ref() {
            DeValue::String(_) => "text in quotes",
            DeValue::Integer(_) => "a bare number",
            DeValue::Float(_) => "a bare decimal number",
            DeValue::Boolean(_) => "a boolean",
            DeValue::Datetime(_) => "a date or time",
            DeValue::Array(_) => "a list",
            DeValue::Table(_) => "a table",
        };
        self.error(format!("expected {wanted}, but found {found}"))
    }

    fn table(&self, wanted: &str) -> Result<Table<'a>> {
        let entries = self.node.get_ref().as_table().ok_or_else(|| self.wrong_type(wanted))?;
        let offset = Some(self.node.span().start);
        Table { source: self.source, name: self.key.clone(), offset, entries }
            .without_unknown_keys()
    }

    fn child(&self, node: &'a Spanned<DeValue<'a>>) -> Value<'a> {
        Value { source: self.source, key: self.key.clone(), node }
    }

    /// The items of a list. Any other value counts as a list of one.
    pub fn items(&self) -> Vec<Value<'a>> {
        match self.node.get_ref().as_array() {
            Some(items) => items.iter().map(|item| self.child(item)).collect(),
            None => vec![self.child(self.node)],
        }
    }

    /// The key and value of `{ key = value }`.
    pub fn only_entry(&self) -> Option<(&'a str, Value<'a>)> {
        let entries = self.node.get_ref().as_table().filter(|entries| entries.len() == 1)?;
        entries.iter().next().map(|(key, node)| (key.get_ref().as_ref(), self.child(node)))
    }

    pub fn string(&self, wanted: impl Display) -> Result<&'a str> {
        self.node.get_ref().as_str().ok_or_else(|| self.wrong_type(wanted))
    }

    /// A string that is not empty and has no stray space.
    pub fn trimmed(&self, wanted: &str) -> Result<&'a str> {
        match self.string(wanted)? {
            "" => Err(self.error(format!("expected {wanted}, but it is empty"))),
            text if text.trim() != text => Err(self.error("remove the space inside the quotes")),
            text => Ok(text),
        }
    }

    pub fn boolean(&self) -> Result<bool> {
        self.node.get_ref().as_bool().ok_or_else(|| self.wrong_type("true or false"))
    }

    pub fn integer<T>(&self, range: RangeInclusive<T>) -> Result<T>
    where
        T: TryFrom<i64> + PartialOrd + Display,
    {
        let wanted = format!("a whole number from {} to {}", range.start(), range.end());
        let digits = self.node.get_ref().as_integer().ok_or_else(|| self.wrong_type(&wanted))?;
        let number = i64::from_str_radix(digits.as_str(), digits.radix()).ok();
        let number = number.and_then(|number| T::try_from(number).ok());
        number.filter(|number| range.contains(number)).ok_or_else(|| self.expected(wanted))
    }

    pub fn fraction(&self) -> Result<f64> {
        let wanted = "a number above 0 and below 1, such as 0.001";
        let digits = self.node.get_ref().as_float().ok_or_else(|| self.wrong_type(wanted))?;
        let number = digits.as_str().parse().ok();
        number.filter(|&n| n > 0.0 && n < 1.0).ok_or_else(|| self.expected(wanted))
    }

    /// From a millisecond to an hour. Anything longer is most likely `m` typed for `ms`.
    pub fn duration(&self) -> Result<Duration> {
        let wanted = r#"a duration with its unit, such as "500ms" or "2s""#;
        let duration =
            humantime::parse_duration(self.string(wanted)?).map_err(|_| self.expected(wanted))?;
        if !(Duration::from_millis(1)..=Duration::from_secs(3600)).contains(&duration) {
            return Err(self.expected(r#"a duration from "1ms" to "1h""#));
        }
        Ok(duration)
    }

    /// In bytes. Under a megabyte, the unit has most likely been left out.
    pub fn size(&self) -> Result<u64> {
        let wanted = r#"a size of at least "1MB" with its unit, such as "500MB" or "4GiB""#;
        let size = self.string(wanted)?.trim().parse::<bytesize::ByteSize>().ok();
        size.map(|size| size.0)
            .filter(|&bytes| bytes >= 1_000_000)
            .ok_or_else(|| self.expected(wanted))
    }

    pub fn choice<T: Clone>(&self, choices: &[(&str, T)]) -> Result<T> {
        let names: Vec<_> = choices.iter().map(|(name, _)| format!("{name:?}")).collect();
        let wanted = keys::either(&names);
        let text = self.string(&wanted)?;
        let found = choices.iter().find(|(name, _)| *name == text);
        found.map(|(_, choice)| choice.clone()).ok_or_else(|| self.expected(wanted))
    }

    /// A relative path starts from the configuration file's folder.
    pub fn path(&self) -> Result<PathBuf> {
        let text = self.trimmed("the path of a file")?;
        // Messages show paths, so a private key pasted here must not pass for one.
        if text.contains('\n') || text.contains("-----") || text.len() > 1024 {
            return Err(self.expected("the path of a file, not its contents"));
        }
        Ok(self.source.path.parent().unwrap_or(Path::new("")).join(text))
    }
}
