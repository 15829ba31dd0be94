//! Agents that call over HTTP, and the tokens by which they are known.

pub mod agents;
pub mod documents;
mod scopes;
pub mod tokens;

pub use self::scopes::{Scope, Scopes};
use super::sql::{FromSqlValue, SqlValue};

impl FromSqlValue for Scopes {
    fn from_sql_value(sql_value: SqlValue<'_>) -> Option<Self> {
        String::from_sql_value(sql_value)?.parse().ok()
    }
}
