//! Operator versions.

use std::fmt;

/// A version without its suffix: a build numbered `1.2.0-3` has everything that 1.2.0 has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release {
    major: u64,
    minor: u64,
    patch: u64,
}

impl Release {
    pub const fn new(major: u64, minor: u64) -> Self {
        Self { major, minor, patch: 0 }
    }

    pub(crate) const fn with_patch(self, patch: u64) -> Self {
        Self { patch, ..self }
    }

    /// Reads a semantic version, with or without a leading `v`.
    pub fn parse(text: &str) -> Option<Self> {
        let version = semver::Version::parse(text.strip_prefix('v').unwrap_or(text)).ok()?;
        Some(Self { major: version.major, minor: version.minor, patch: version.patch })
    }

    /// "1.2", for saying which release a feature arrived in.
    pub fn series(self) -> String {
        format!("{}.{}", self.major, self.minor)
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}
