//! The little that queries need of a database, so that each is written once.
//!
//! Queries are PostgreSQL's: `$1` parameters, `FOR UPDATE`, and columns of `BIGINT`, `TEXT` and `BYTEA` only.

use farthing_core::{Network, Timestamp, Usdc};

use super::{Result, StoreError};

/// A parameter, or a column of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SqlValue<'a> {
    Null,
    Int(i64),
    Text(&'a str),
    Bytes(&'a [u8]),
}

/// A connection, inside a transaction when it writes.
pub trait Db {
    /// Returns the number of rows changed.
    fn execute(&mut self, sql: &str, params: &[SqlValue<'_>]) -> Result<u64>;

    fn query(&mut self, sql: &str, params: &[SqlValue<'_>], each: &mut dyn FnMut(Row<'_>) -> Result<()>) -> Result<()>;

    /// Runs statements that define tables.
    fn define(&mut self, script: &str) -> Result<()>;

    fn has_table(&mut self, name: &str) -> Result<bool>;

    /// Makes this transaction the only one that changes the tables' definitions.
    fn lock_schema(&mut self) -> Result<()>;
}

impl dyn Db + '_ {
    pub fn all<T>(
        &mut self,
        sql: &str,
        params: &[SqlValue<'_>],
        mut read: impl FnMut(&mut Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.query(sql, params, &mut |mut row| read(&mut row).map(|value| rows.push(value)))?;
        Ok(rows)
    }

    /// For a query that gives at most one row.
    pub fn one<T>(
        &mut self,
        sql: &str,
        params: &[SqlValue<'_>],
        read: impl FnMut(&mut Row<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.all(sql, params, read)?.pop())
    }

    /// For a query that gives at most one row of one column.
    pub fn value<T: FromSqlValue>(&mut self, sql: &str, params: &[SqlValue<'_>]) -> Result<Option<T>> {
        self.one(sql, params, |row| row.take())
    }
}

/// A row as a database hands it over.
pub trait SqlRow {
    fn sql_value(&self, index: usize) -> Result<SqlValue<'_>>;
}

/// A row that is read from left to right.
pub struct Row<'a> {
    to_sql_values: &'a dyn SqlRow,
    next: usize,
}

impl<'a> Row<'a> {
    pub fn new(to_sql_values: &'a dyn SqlRow) -> Self {
        Self { to_sql_values, next: 0 }
    }

    /// The first `count` columns, as they are.
    pub fn to_sql_values(&self, count: usize) -> Result<Vec<SqlValue<'a>>> {
        (0..count).map(|index| self.to_sql_values.sql_value(index)).collect()
    }

    pub fn take<T: FromSqlValue>(&mut self) -> Result<T> {
        let sql_value = self.to_sql_values.sql_value(self.next)?;
        self.next += 1;
        T::from_sql_value(sql_value)
            .ok_or_else(|| StoreError::Damaged(format!("column {} is not a {}", self.next, std::any::type_name::<T>())))
    }
}

pub trait ToSqlValue {
    fn to_sql_value(&self) -> SqlValue<'_>;
}

pub trait FromSqlValue: Sized {
    fn from_sql_value(sql_value: SqlValue<'_>) -> Option<Self>;
}

/// The parameters of a query.
macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::sql::ToSqlValue::to_sql_value(&$value)),*] };
}
pub(crate) use params;

/// Says how a type is kept: as which kind of cell, and how to get there and back.
macro_rules! stored_as {
    ($type:ty, $kind:ident, |$value:ident| $to:expr, |$sql_value:ident| $from:expr) => {
        impl $crate::sql::ToSqlValue for $type {
            fn to_sql_value(&self) -> $crate::sql::SqlValue<'_> {
                let $value = self;
                $crate::sql::SqlValue::$kind($to)
            }
        }

        impl $crate::sql::FromSqlValue for $type {
            fn from_sql_value(sql_value: $crate::sql::SqlValue<'_>) -> Option<Self> {
                let $crate::sql::SqlValue::$kind($sql_value) = sql_value else { return None };
                $from
            }
        }
    };
}
pub(crate) use stored_as;

/// Keeps enums under their stable names.
macro_rules! stored_by_name {
    ($($type:ty),+) => { $($crate::sql::stored_as!($type, Text, |value| value.name(), |text| text.parse().ok());)+ };
}
pub(crate) use stored_by_name;

stored_as!(i64, Int, |value| *value, |int| Some(int));
stored_as!(u64, Int, |value| i64::try_from(*value).unwrap_or(i64::MAX), |int| int.try_into().ok());
stored_as!(usize, Int, |value| i64::try_from(*value).unwrap_or(i64::MAX), |int| int.try_into().ok());
stored_as!(u16, Int, |value| i64::from(*value), |int| int.try_into().ok());
stored_as!(bool, Int, |value| i64::from(*value), |int| Some(int != 0));
stored_as!(Timestamp, Int, |value| value.0, |int| Some(Timestamp(int)));
stored_as!(Usdc, Int, |value| value.atomic_i64(), |int| Usdc::from_atomic(int).ok());
stored_as!(String, Text, |value| value, |text| Some(text.to_owned()));
stored_as!(&'static Network, Text, |value| value.id, |text| Network::find(text));
stored_as!(Vec<u8>, Bytes, |value| value, |bytes| Some(bytes.to_vec()));
stored_as!([u8; 32], Bytes, |value| value, |bytes| bytes.try_into().ok());

impl ToSqlValue for &str {
    fn to_sql_value(&self) -> SqlValue<'_> {
        SqlValue::Text(self)
    }
}

impl ToSqlValue for &[u8] {
    fn to_sql_value(&self) -> SqlValue<'_> {
        SqlValue::Bytes(self)
    }
}

impl<T: ToSqlValue> ToSqlValue for Option<T> {
    fn to_sql_value(&self) -> SqlValue<'_> {
        self.as_ref().map_or(SqlValue::Null, T::to_sql_value)
    }
}

impl<T: FromSqlValue> FromSqlValue for Option<T> {
    fn from_sql_value(sql_value: SqlValue<'_>) -> Option<Self> {
        if matches!(sql_value, SqlValue::Null) { Some(None) } else { T::from_sql_value(sql_value).map(Some) }
    }
}
