//! The tables that a rule names.

use globset::{GlobBuilder, GlobMatcher};

/// A glob over table names, such as `shop.payment*`. Without a dot it matches in any schema.
#[derive(Debug, Clone)]
pub struct TablePattern {
    pub text: String,
    pub(super) schema: Option<Glob>,
    pub(super) table: Glob,
}

/// Over one name.
#[derive(Debug, Clone)]
pub(super) struct Glob {
    /// In lower case.
    text: String,
    /// It takes about 10 KB, so a plain name, with or without a last `*`, does without.
    matcher: Option<Box<GlobMatcher>>,
}

impl TablePattern {
    /// Case is ignored.
    pub fn matches(&self, schema: &str, table: &str) -> bool {
        self.table.matches(table) && self.schema.as_ref().is_none_or(|own| own.matches(schema))
    }

    /// Returns the quoted text of a pattern that matches none of `tables`, which are pairs of schema
    /// and name, followed by the probable cause if there is one.
    pub fn describe_unmatched<'a>(
        &self,
        tables: impl Iterator<Item = (&'a str, &'a str)> + Clone,
    ) -> String {
        let text = &self.text;
        let matches_schema = |glob: &Glob| tables.clone().any(|(schema, _)| glob.matches(schema));
        let cause = match &self.schema {
            None if matches_schema(&self.table) => {
                format!(r#"that is a schema; for its tables, write "{text}.*""#)
            }
            _ if self.table.text.contains(' ') => {
                r#"a space is part of the name; write several tables as ["a", "b"]"#.into()
            }
            Some(schema) if !matches_schema(schema) => "no such schema has tables".into(),
            _ => return format!("{text:?}"),
        };
        format!("{text:?} ({cause})")
    }

    /// Whether it is sure to match every name that `other` does. It may do so and not be sure.
    pub fn covers(&self, other: &Self) -> bool {
        let schema = other.schema.as_ref().map_or("*", |glob| &glob.text);
        self.table.covers(&other.table.text)
            && self.schema.as_ref().is_none_or(|own| own.covers(schema))
    }
}

impl Glob {
    pub fn new(text: &str) -> Result<Self, globset::Error> {
        let text = text.to_lowercase();
        if is_plain(text.strip_suffix('*').unwrap_or(&text)) {
            return Ok(Self { text, matcher: None });
        }
        let glob = GlobBuilder::new(&text).case_insensitive(true).empty_alternates(true).build()?;
        Ok(Self { text, matcher: Some(glob.compile_matcher().into()) })
    }

    fn matches(&self, name: &str) -> bool {
        // The comparisons fold only ASCII.
        let lower = (!name.is_ascii()).then(|| name.to_lowercase());
        let name = lower.as_deref().unwrap_or(name);
        match (&self.matcher, self.text.strip_suffix('*')) {
            (Some(matcher), _) => matcher.is_match(name),
            (None, Some(start)) => {
                name.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start))
            }
            (None, None) => name.eq_ignore_ascii_case(&self.text),
        }
    }

    fn covers(&self, other: &str) -> bool {
        let start = self.text.strip_suffix('*').filter(|start| is_plain(start));
        self.text == other
            || is_plain(other) && self.matches(other)
            || start.is_some_and(|start| other.starts_with(start))
    }
}

fn is_plain(text: &str) -> bool {
    !text.contains(['*', '?', '[', '{', '}', '\\'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_glob_without_a_matcher_matches_what_one_would() {
        let names = ["", "pay", "PAY", "Payment", "repay", "pa", "Größe", "GRÖßEN", "grö", "a/b"];
        for text in ["*", "pay", "Pay*", "größe", "GRÖ*", "gr*", "a*"] {
            let (plain, compiled) =
                (Glob::new(text).unwrap(), Glob::new(&format!("{{{text}}}")).unwrap());
            assert!(plain.matcher.is_none() && compiled.matcher.is_some());
            assert!(names.iter().any(|name| plain.matches(name)), "{text}");
            for name in names {
                assert_eq!(plain.matches(name), compiled.matches(name), "{text} on {name}");
            }
        }
    }
}
