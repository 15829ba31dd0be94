//! What a token lets its holder do.

use std::fmt;
use std::str::FromStr;

farthing_core::named_enum! {
    pub enum Scope {
        /// Status, search and reading back.
        Read = "wallet:read",
        /// Transfers that the user signs.
        Transfers = "transfers:prepare",
        /// Everything.
        Write = "wallet:write",
    }
}

/// A set of scopes. As text it is their names with spaces between.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Scopes(u8);

impl Scopes {
    pub const ALL: Self = Self(0b111);

    pub fn allows(self, needed: Scope) -> bool {
        self.iter().any(|scope| scope == needed || scope == Scope::Write)
    }

    pub fn iter(self) -> impl Iterator<Item = Scope> {
        Scope::ALL.iter().copied().filter(move |scope| self.0 & Self::from(*scope).0 != 0)
    }

    /// Naming no scope asks for all of them.
    pub fn or_all(self) -> Self {
        if self == Self::default() { Self::ALL } else { self }
    }
}

impl From<Scope> for Scopes {
    fn from(scope: Scope) -> Self {
        Self(1 << scope as u8)
    }
}

impl FromIterator<Scope> for Scopes {
    fn from_iter<I: IntoIterator<Item = Scope>>(scopes: I) -> Self {
        Self(scopes.into_iter().fold(0, |bits, scope| bits | Self::from(scope).0))
    }
}

impl FromStr for Scopes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.split([' ', ',']).map(str::parse::<Scope>).collect()
    }
}

impl fmt::Display for Scopes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.iter().map(Scope::name).collect::<Vec<_>>().join(" "))
    }
}

impl serde::Serialize for Scopes {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}
