//! A field of an entry, in any file format.

use serde_json::Value;

/// A value that farthing writes.
pub enum Field {
    Text(String),
    List(Vec<String>),
}

/// The keys that lead to a field, from the top of the file.
pub type Keys = Vec<&'static str>;

impl Field {
    pub fn to_json(&self) -> Value {
        match self {
            Self::Text(text) => text.as_str().into(),
            Self::List(items) => items.as_slice().into(),
        }
    }
}
