//! Views, streams and procedures, with all that it takes to make them again.

use serde::{Deserialize, Serialize};

use super::{Column, Grants};

/// A user's view over the table that is migrated.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExistingView {
    pub ddl: String,
    pub query: String,
    /// Its `WHERE` condition.
    pub filter: Option<String>,
    pub secure: bool,
    pub comment: Option<String>,
    pub columns: Vec<Column>,
    pub grants: Grants,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Definition<Name> {
    pub name: Name,
    pub ddl: String,
    pub grants: Grants,
}
