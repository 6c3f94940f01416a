//! The integer types of columns.

/// The server compares a quoted number as a double, which is exact only below this.
const EXACT_IN_A_DOUBLE: u128 = 1 << 53;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct IntegerType {
    /// In bytes.
    pub size: usize,
    pub signed: bool,
}

impl IntegerType {
    pub fn named(data_type: &str, unsigned: bool) -> Option<Self> {
        let sizes = [("tinyint", 1), ("smallint", 2), ("mediumint", 3), ("int", 4), ("bigint", 8)];
        let (_, size) = sizes.into_iter().find(|(name, _)| *name == data_type)?;
        Some(Self { size, signed: !unsigned })
    }

    pub fn holds(self, value: i128) -> bool {
        let count = 1 << (8 * self.size);
        if self.signed { -count / 2..count / 2 } else { 0..count }.contains(&value)
    }

    /// The one value of the column that a string of `-?[0-9]+` is equal to.
    pub fn of_quoted(self, text: &[u8]) -> Option<i128> {
        self.of_double(digits(text)?)
    }

    /// The one value of the column that a whole number is equal to if both are taken as doubles.
    pub fn of_double(self, value: i128) -> Option<i128> {
        (value.unsigned_abs() < EXACT_IN_A_DOUBLE && self.holds(value)).then_some(value)
    }
}

/// The value of `-?[0-9]+`.
pub fn digits(text: &[u8]) -> Option<i128> {
    str::from_utf8(text).ok().filter(|text| !text.starts_with('+'))?.parse().ok()
}
