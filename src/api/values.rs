//! The forms in which a stack writes amounts, percentages, durations and times.

use std::{borrow::Cow, fmt, time::Duration};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::k8s::quantity::Quantity;

/// RFC 3339, whose times have a zone.
pub(super) fn time(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "string",
        "format": "date-time",
        "maxLength": 40,
        "pattern": r"^2[0-9]{3}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.0{1,9})?(Z|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
    })
}

pub(super) fn quantity(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "x-kubernetes-int-or-string": true,
        "minimum": 0,
        "maxLength": 64,
        "pattern": r"^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,4})?$",
    })
}

/// A type that is written as a string of one form.
macro_rules! written_as {
    ($name:ident, $longest:literal, $pattern:literal) => {
        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({"type": "string", "maxLength": $longest, "pattern": $pattern})
            }
        }

        impl From<$name> for String {
            fn from(value: $name) -> Self {
                value.to_string()
            }
        }
    };
}

/// In millionths of the whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Percent(u32);
written_as!(Percent, 9, r"^(100(\.0{1,4})?|[0-9]{1,2}(\.[0-9]{1,4})?)%$");

impl Percent {
    pub const ALL: Self = Self(1_000_000);

    /// Its weight against [`Self::ALL`]'s.
    pub(crate) fn weight(self) -> Quantity {
        Quantity::units(self.0.into())
    }

    /// The number before the percent sign.
    pub(crate) fn number(self) -> Quantity {
        Quantity::units(100).portion(self.weight(), Self::ALL.weight(), Quantity::NANO)
    }

    /// What it leaves of the whole.
    pub(crate) fn rest(self) -> Self {
        Self(Self::ALL.0.saturating_sub(self.0))
    }
}

impl std::iter::Sum for Percent {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        Self(parts.fold(0, |sum, part| sum.saturating_add(part.0)))
    }
}

impl TryFrom<String> for Percent {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let number = text.strip_suffix('%').and_then(|number| number.parse::<f64>().ok());
        let number = number.filter(|number| (0.0..=100.0).contains(number));
        number
            .map(|number| Self((number * 1e4).round() as u32))
            .ok_or_else(|| format!("{text:?} is not a percentage such as 12.5%"))
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}%", f64::from(self.0) / 1e4))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Delay(pub Duration);
written_as!(Delay, 32, r"^([0-9]{1,6}(ms|s|m|h))+$");

impl TryFrom<String> for Delay {
    type Error = humantime::DurationError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        humantime::parse_duration(&text).map(Self)
    }
}

impl fmt::Display for Delay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let millis = self.0.as_millis();
        let units = [(3_600_000, "h"), (60_000, "m"), (1000, "s")];
        let whole = units.into_iter().find(|(size, _)| millis > 0 && millis.is_multiple_of(*size));
        let (size, unit) = whole.unwrap_or((1, "ms"));
        write!(f, "{}{unit}", millis / size)
    }
}

/// How long a job may hold quota.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct RunTime(Delay);
written_as!(RunTime, 32, r"^([0-9]{1,6}(s|m|h|d))+$");

impl RunTime {
    /// Kueue keeps it in 32 bits.
    pub(crate) fn seconds(self) -> u32 {
        i32::try_from(self.0.0.as_secs()).unwrap_or(i32::MAX).unsigned_abs()
    }
}

impl TryFrom<String> for RunTime {
    type Error = humantime::DurationError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.try_into().map(Self)
    }
}

impl fmt::Display for RunTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
