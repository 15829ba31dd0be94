//! Money, networks, limits and a payment's states, as pure functions.
//!
//! Nothing here does I/O or reads a clock: the time is always a parameter.

pub mod limits;
pub mod money;
pub mod names;
pub mod network;
pub mod outcome;
pub mod payment;
pub mod policy;
pub mod retry;
pub mod signing;
pub mod text;
pub mod time;

pub use money::Usdc;
pub use network::{Family, Network};
pub use outcome::{Outcome, Reason};
pub use payment::Payment;
pub use signing::{Scheme, Terms};
pub use time::Timestamp;

/// Declares an enum whose variants have stable names, for results and for the store.
#[macro_export]
macro_rules! named_enum {
    ($(#[$meta:meta])* $vis:vis enum $name:ident { $($(#[$doc:meta])* $variant:ident = $text:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        $vis enum $name { $($(#[$doc])* $variant,)+ }

        impl $name {
            /// Every variant, in the order of declaration.
            pub const ALL: &[Self] = &[$(Self::$variant,)+];

            /// The stable name.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $text,)+ }
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> std::result::Result<Self, String> {
                let found = Self::ALL.iter().find(|variant| variant.name().eq_ignore_ascii_case(text.trim()));
                found.copied().ok_or_else(|| format!("expected one of: {}", [$($text),+].join(", ")))
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
                serializer.serialize_str(self.name())
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
                <String as serde::Deserialize>::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
