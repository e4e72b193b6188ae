//! Kubernetes quantities, held exactly as a count of billionths.
//!
//! One quantity is at most 2^63-1 units, which is all that Kueue can count. That leaves room
//! to add up ten billion of the largest.

use std::{fmt, iter::Sum, ops, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const NANOS: i128 = 1_000_000_000;
const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity(i128);

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
#[error("{0:?} is not a quantity such as 4, 500m or 80Gi")]
pub struct ParseError(String);

/// As far as its name tells.
pub fn is_in_bytes(resource: &str) -> bool {
    ["memory", "storage", "hugepages"].iter().any(|word| resource.contains(word))
}

impl Quantity {
    pub const ZERO: Self = Self(0);
    pub const MAX: Self = Self(i64::MAX as i128 * NANOS);

    pub(crate) const MILLI: Self = Self(NANOS / 1000);
    pub(crate) const NANO: Self = Self(1);

    pub const fn units(count: i64) -> Self {
        Self(count as i128 * NANOS)
    }

    pub fn is_zero(self) -> bool {
        self.0 == 0
    }

    pub fn is_positive(self) -> bool {
        self.0 > 0
    }

    pub fn is_multiple_of(self, unit: Self) -> bool {
        unit.is_positive() && self.0 % unit.0 == 0
    }

    /// How much more this is than `other`, or zero.
    pub(crate) fn above(self, other: Self) -> Self {
        (self - other).max(Self::ZERO)
    }

    /// How many whole `size`s this holds.
    pub(crate) fn count_of(self, size: Self) -> i64 {
        self.0.checked_div(size.0).and_then(|count| count.try_into().ok()).unwrap_or(i64::MAX)
    }

    /// `part / whole` of this, rounded down to a multiple of `unit`.
    pub(crate) fn portion(self, part: Self, whole: Self, unit: Self) -> Self {
        let (units, part, whole) = (self.0 / unit.0, part.0, whole.0.max(1));
        // Long multiplication, a bit at a time, where the product would overflow.
        let by_bits = || {
            let bits = (0..127).rev().map(|bit| (units >> bit) & 1);
            let step = |(quotient, rest): (i128, i128), bit| {
                let rest = 2 * rest + bit * part;
                (quotient.saturating_mul(2).saturating_add(rest / whole), rest % whole)
            };
            bits.fold((0, 0), step).0
        };
        let units = units.checked_mul(part).map_or_else(by_bits, |product| product / whole);
        Self(units.saturating_mul(unit.0))
    }

    /// In units, for ratios and for display.
    pub(crate) fn as_f64(self) -> f64 {
        self.0 as f64 / NANOS as f64
    }

    pub fn times(self, count: i64) -> Self {
        Self(self.0.saturating_mul(count.into()))
    }
}

impl FromStr for Quantity {
    type Err = ParseError;

    /// Like the API server, rounds away from zero to a billionth.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        let invalid = || ParseError(crate::text::clipped(text, 80));
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.');
        let (number, suffix) = unsigned.split_at(end.unwrap_or(unsigned.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if fraction.contains('.') || whole.len() + fraction.len() == 0 {
            return Err(invalid());
        }
        let (kibis, exponent) = scale(suffix).ok_or_else(invalid)?;

        // Least significant first.
        let mut digits: Vec<u8> =
            whole.bytes().chain(fraction.bytes()).rev().map(|digit| digit - b'0').collect();
        for _ in 0..kibis {
            multiply_by_1024(&mut digits);
        }
        let shift = exponent + 9 - fraction.len() as i64;
        let (dropped, kept) = digits.split_at(((-shift).max(0) as usize).min(digits.len()));
        let nanos = kept
            .iter()
            .rev()
            .fold(0i128, |sum, &digit| sum.saturating_mul(10).saturating_add(digit.into()))
            .saturating_mul(10i128.pow(shift.clamp(0, 30) as u32))
            .saturating_add(dropped.iter().any(|&digit| digit != 0).into())
            .min(Self::MAX.0);
        Ok(Self(if text.starts_with('-') { -nanos } else { nanos }))
    }
}

/// A suffix as a power of 1024 and a power of ten.
fn scale(suffix: &str) -> Option<(usize, i64)> {
    if let Some(kibis) = BINARY.iter().position(|known| *known == suffix) {
        return Some((kibis, 0));
    }
    if let Some(index) = DECIMAL.iter().position(|known| *known == suffix) {
        return Some((0, 3 * index as i64 - 9));
    }
    let exponent: i32 = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
    Some((0, exponent.into()))
}

fn multiply_by_1024(digits: &mut Vec<u8>) {
    digits.extend([0; 4]);
    let mut carry = 0;
    for digit in digits {
        carry += u32::from(*digit) * 1024;
        *digit = (carry % 10) as u8;
        carry /= 10;
    }
}

impl fmt::Display for Quantity {
    /// Whole multiples of 1024 get a binary suffix, unless a decimal one is shorter.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reduce = |mut value: i128, base: i128, suffixes: &[&str]| {
            let mut index = 0;
            while value != 0 && value % base == 0 && index + 1 < suffixes.len() {
                value /= base;
                index += 1;
            }
            format!("{value}{}", suffixes[index])
        };
        if self.0 % NANOS != 0 {
            return f.pad(&reduce(self.0, 1000, &DECIMAL));
        }
        let units = self.0 / NANOS;
        if units.abs() < 1 << 16 {
            return f.pad(&units.to_string());
        }
        let binary = reduce(units, 1024, &BINARY);
        let decimal = reduce(units, 1000, &DECIMAL[3..]);
        f.pad(if decimal.len() < binary.len() { &decimal } else { &binary })
    }
}

impl ops::Add for Quantity {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl ops::AddAssign for Quantity {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl ops::Sub for Quantity {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Sum for Quantity {
    fn sum<I: Iterator<Item = Self>>(items: I) -> Self {
        items.fold(Self::ZERO, ops::Add::add)
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl de::Visitor<'_> for Visitor {
            type Value = Quantity;
            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a quantity such as 4, 500m or 80Gi")
            }
            fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
                text.trim().parse().map_err(E::custom)
            }
            fn visit_i64<E: de::Error>(self, number: i64) -> Result<Quantity, E> {
                Ok(Quantity::units(number))
            }
            fn visit_u64<E: de::Error>(self, number: u64) -> Result<Quantity, E> {
                Ok(i64::try_from(number).map_or(Quantity::MAX, Quantity::units))
            }
            // An unquoted `0.5` arrives this way. Its shortest spelling is what was typed.
            fn visit_f64<E: de::Error>(self, number: f64) -> Result<Quantity, E> {
                self.visit_str(&number.to_string())
            }
        }
        deserializer.deserialize_any(Visitor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quantity(text: &str) -> Quantity {
        text.parse().unwrap()
    }

    #[test]
    fn spellings_of_one_value_are_equal() {
        for (a, b) in [
            ("1.5Gi", "1536Mi"),
            ("1e3", "1k"),
            ("1E", "1e18"),
            (".5", "500m"),
            ("+5.", "5"),
            ("0.1n", "1n"),
            ("-1e-2000000000", "-1n"),
            ("0e2000000000", "0"),
            ("16Ei", "9223372036854775807"),
            ("1e2000000000", "9223372036854775807"),
        ] {
            assert_eq!(quantity(a), quantity(b), "{a} and {b}");
        }
    }

    #[test]
    fn other_text_is_refused() {
        for text in ["", "Gi", "1K", "1gi", "1.2.3", "1e", "1e1.5", "--1", "1 Gi", "0x10", "１"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }

    #[test]
    fn ten_thousand_of_the_largest_add_up_exactly() {
        let total: Quantity = std::iter::repeat_n(Quantity::MAX, 10_000).sum();
        assert_eq!(total.to_string(), "92233720368547758070k");
    }

    #[test]
    fn a_portion_is_exact_however_large_the_amounts() {
        let (one, three) = (Quantity::units(1), Quantity::units(3));
        assert_eq!(quantity("10").portion(one, three, Quantity::MILLI), quantity("3333m"));
        assert_eq!(quantity("6Ei").portion(quantity("1Ei"), quantity("3Ei"), one), quantity("2Ei"));
    }

    #[test]
    fn printing_loses_nothing() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let value = Quantity(random.i128(-99_999..99_999) * random.i128(1..=1024).pow(3));
            assert_eq!(quantity(&value.to_string()), value);
        }
        assert_eq!(quantity("163840Mi").to_string(), "160Gi");
        assert_eq!(quantity("221.5").to_string(), "221500m");
        assert_eq!(quantity("4096").to_string(), "4096");
    }
}
