//! Compares two sets of rows where they are stored. Only digests and a few samples reach the client.
//!
//! One pass gives a digest of each side. If they differ, another gives a digest per group, and only
//! the groups that differ are looked at again.
//! Everything is done by grouping, which unlike `=` and `MINUS` sees NULLs and repeated rows.

mod digest;
mod locate;
mod sample;
mod tables;

use serde::Serialize;

pub use digest::{Digest, Groups, fingerprint};
pub use sample::{Sample, first_rows};
pub use tables::{DiffError, TableDifference, diff_tables};

use crate::catalog::Column;
use crate::warehouse::{Client, Ident, WarehouseError, list};

type Result<T> = std::result::Result<T, WarehouseError>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// Counts and 64-bit hashes by group.
    #[default]
    Digest,
    /// Every distinct row and how often it occurs, with no hashing. Both sides must share a session.
    Exact,
}

#[derive(Clone)]
pub struct Side<'a> {
    pub client: &'a Client,
    /// What follows `FROM`.
    pub rows: String,
}

#[derive(Clone)]
pub struct Comparison<'a> {
    pub sides: [Side<'a>; 2],
    pub columns: Vec<Column>,
    /// Pairs a changed row with its other version. It has no bearing on the verdict.
    pub key: Vec<Ident>,
    /// A query for keys to leave out. Both sides must share a session.
    pub ignored_keys: Option<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct Difference {
    pub equal: bool,
    pub rows: [u64; 2],
    /// The rows of each side that the other lacks. Across accounts they cannot be counted.
    pub unmatched: Option<[u64; 2]>,
    pub samples: Vec<Sample>,
    pub query_ids: Vec<String>,
    /// A relation of the distinct rows that differ, with their counts in `CUTOVER_A` and `CUTOVER_B`.
    #[serde(skip)]
    pub differing_rows: Option<String>,
}

impl<'a> Comparison<'a> {
    pub fn within(client: &'a Client, sides: [&str; 2], columns: &[Column], key: &[Ident]) -> Self {
        Self {
            sides: sides.map(|rows| Side { client, rows: rows.to_owned() }),
            columns: columns.to_vec(),
            key: key.to_vec(),
            ignored_keys: None,
        }
    }

    pub async fn run(&self, method: Method) -> Result<Difference> {
        match method {
            Method::Digest => self.by_digest().await,
            Method::Exact => self.exactly().await,
        }
    }

    fn is_in_one_session(&self) -> bool {
        std::ptr::eq(self.sides[0].client, self.sides[1].client)
    }

    fn names(&self) -> String {
        list(self.columns.iter().map(|column| &column.name))
    }

    fn select(&self, side: usize) -> String {
        let values = list(self.columns.iter().map(comparable));
        format!("SELECT {side} AS CUTOVER_SIDE, {values} FROM {}", self.sides[side].rows)
    }

    /// The rows, each with its side in `CUTOVER_SIDE`, as one relation per session. One statement
    /// over both sides reads them at the same instant.
    fn relations(&self) -> Vec<Side<'a>> {
        let select = |n| self.select(n);
        let on = |n: usize, rows| Side { client: self.sides[n].client, rows };
        if !self.is_in_one_session() {
            return vec![on(0, format!("({})", select(0))), on(1, format!("({})", select(1)))];
        }
        let both = format!("({} UNION ALL {})", select(0), select(1));
        let Some(ignored) = &self.ignored_keys else { return vec![on(0, both)] };
        let same_key = same_values(&self.key, ["S", "I"]);
        let kept = format!(
            "(SELECT * FROM {both} AS S WHERE NOT EXISTS (SELECT 1 FROM ({ignored}) AS I WHERE {same_key}))"
        );
        vec![on(0, kept)]
    }
}

/// The condition that two rows agree in `columns`, where NULL agrees with NULL.
pub fn same_values(columns: &[Ident], [left, right]: [&str; 2]) -> String {
    let pairs = columns.iter().map(|name| format!("EQUAL_NULL({left}.{name}, {right}.{name})"));
    pairs.collect::<Vec<_>>().join(" AND ")
}

/// A collation would make different texts equal, and geospatial values can be neither hashed nor grouped.
fn comparable(column: &Column) -> String {
    let name = &column.name;
    match column.parsed_type() {
        text if text.is_collated => format!("COLLATE({name}, '') AS {name}"),
        shape if shape.is_geospatial() => format!("ST_ASEWKB({name}) AS {name}"),
        _ => name.to_string(),
    }
}
