//! The primary key of an account.

use crate::sql::stored_as;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AccountId(pub i64);

stored_as!(AccountId, Int, |id| id.0, |int| Some(AccountId(int)));
