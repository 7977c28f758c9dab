//! Comparing the two tables in one pass over each, and telling later whether one has been written.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Conversion;
use crate::catalog;
use crate::error::Result;
use crate::warehouse::{Client, ObjectName, list, tally};

/// The places of the two tables in every pair.
pub const NATIVE: usize = 0;
pub const COPY: usize = 1;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Json {
    AsWritten,
    /// Normalises JSON before comparing. Others who write to the copy may spell it differently from
    /// a `VARIANT`.
    Respelt,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tally {
    pub sides: [Side; 2],
    json: Json,
    /// Keys, compared exactly. Without a primary key, these count distinct rows.
    pub keys: u64,
    /// Those that only the native table has, and those that only the copy has.
    pub unmatched_keys: [u64; 2],
    pub keys_with_other_rows: u64,
    /// How many native values lose something that the plan does not accept, by description.
    pub unaccepted_losses: BTreeMap<String, u64>,
    pub query_id: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Side {
    /// The token of its last commit before it was read.
    pub token: String,
    pub rows: u64,
    /// Rows that it stores but that a row access policy hid from the session.
    pub hidden_rows: u64,
    /// The sum of its rows' hashes, after conversion.
    pub digest: String,
}

impl Tally {
    pub fn is_equal(&self) -> bool {
        self.unmatched_keys == [0, 0] && self.keys_with_other_rows == 0
    }

    /// Whether the other side has every row of this one.
    pub fn is_within_the_other(&self, side: usize) -> bool {
        self.unmatched_keys[side] == 0 && self.keys_with_other_rows == 0 && self.hidden_rows() == 0
    }

    pub fn hidden_rows(&self) -> u64 {
        self.sides[NATIVE].hidden_rows + self.sides[COPY].hidden_rows
    }
}

impl Conversion {
    /// Each column of one side, as the copy would hold it.
    pub fn values(&self, side: usize, json: Json) -> Vec<String> {
        let values = self.mappings.iter().map(|mapping| {
            let name = mapping.name().to_string();
            let value = if side == NATIVE { mapping.forward(&name) } else { name };
            if json == Json::Respelt { mapping.respelt(&value) } else { value }
        });
        values.collect()
    }

    /// Those of `values` that are the primary key's or, without one, the hash of them all.
    pub fn identity(&self, values: &[String]) -> Vec<String> {
        let of_key =
            self.mappings.iter().zip(values).filter(|(it, _)| self.key().contains(it.name()));
        let of_key: Vec<_> = of_key.map(|(_, value)| value.clone()).collect();
        if of_key.is_empty() { vec![format!("HASH({})", list(values))] } else { of_key }
    }

    fn unaccepted_losses(&self) -> Vec<(String, String)> {
        let guarded = self.mappings.iter().filter(|it| !self.plan.accepts_loss_in(it.name()));
        let losses = guarded.flat_map(|mapping| {
            let describe = |what| format!("values of {} that lose {what}", mapping.name());
            mapping.losses().into_iter().map(move |(what, condition)| (describe(what), condition))
        });
        losses.collect()
    }

    fn tally_query(&self, tables: &[ObjectName; 2], json: Json) -> String {
        let losses = self.unaccepted_losses();
        let [native, copy] = [NATIVE, COPY].map(|side| {
            let values = self.values(side, json);
            let keys = self.identity(&values).into_iter().enumerate();
            let lost = losses.iter().enumerate().map(|(n, (_, condition))| match side {
                NATIVE => format!("IFF({condition}, 1, 0) AS CUTOVER_LOSS{n}"),
                _ => format!("0 AS CUTOVER_LOSS{n}"),
            });
            let columns = keys.map(|(n, value)| format!("{value} AS CUTOVER_KEY{n}")).chain(lost);
            let (columns, values, table) = (list(columns), list(values), &tables[side]);
            format!("SELECT {side} AS CUTOVER_SIDE, HASH({values}) AS CUTOVER_HASH, {columns} FROM {table}")
        });
        let keys = list((0..self.key().len().max(1)).map(|n| format!("CUTOVER_KEY{n}")));
        let lost: String = (0..losses.len())
            .map(|n| format!(", SUM(CUTOVER_LOSS{n}) AS CUTOVER_LOSS{n}"))
            .collect();
        format!(
            "SELECT SUM(N0) AS ROWS0, SUM(N1) AS ROWS1, SUM(H0) AS DIGEST0, SUM(H1) AS DIGEST1, \
             COUNT(*) AS ALL_KEYS, {} AS ONLY0, {} AS ONLY1, {} AS DIFFERING{lost}\n\
             FROM (SELECT SUM(1 - CUTOVER_SIDE) AS N0, SUM(CUTOVER_SIDE) AS N1, \
             SUM(IFF(CUTOVER_SIDE = 0, CUTOVER_HASH, 0)) AS H0, \
             SUM(IFF(CUTOVER_SIDE = 1, CUTOVER_HASH, 0)) AS H1{lost}\n\
             FROM ({native}\nUNION ALL {copy}) GROUP BY {keys})",
            tally("N1 = 0"),
            tally("N0 = 0"),
            tally("N0 > 0 AND N1 > 0 AND (N0 <> N1 OR H0 <> H1)"),
        )
    }

    pub async fn tally(
        &self,
        client: &Client,
        tables: &[ObjectName; 2],
        json: Json,
    ) -> Result<Tally> {
        let mut before = Vec::new();
        for table in tables {
            let token = catalog::last_change(client, table).await?;
            before.push((token, catalog::table(client, table).await?.map_or(0, |it| it.rows)));
        }
        let rows = client.read(&self.tally_query(tables, json)).await?;
        let row = rows.single()?;
        let side = |n: usize| -> Result<Side> {
            let ((token, stored), rows) = (before[n].clone(), row.count(&format!("ROWS{n}"))?);
            let digest = row.optional(&format!("DIGEST{n}")).unwrap_or("0").to_owned();
            Ok(Side { token, rows, hidden_rows: stored.saturating_sub(rows), digest })
        };
        let losses = self.unaccepted_losses().into_iter().enumerate();
        let losses =
            losses.map(|(n, (what, _))| Ok((what, row.count(&format!("CUTOVER_LOSS{n}"))?)));
        Ok(Tally {
            sides: [side(NATIVE)?, side(COPY)?],
            json,
            keys: row.count("ALL_KEYS")?,
            unmatched_keys: [row.count("ONLY0")?, row.count("ONLY1")?],
            keys_with_other_rows: row.count("DIFFERING")?,
            unaccepted_losses: losses.collect::<Result<_>>()?,
            query_id: rows.query_id.clone(),
        })
    }

    /// Whether one side has other rows than `then` counted. It is read only if its token has moved.
    pub async fn is_written(
        &self,
        client: &Client,
        table: &ObjectName,
        side: usize,
        then: &Tally,
    ) -> Result<bool> {
        let (values, then) = (list(self.values(side, then.json)), &then.sides[side]);
        if catalog::last_change(client, table).await? == then.token {
            return Ok(false);
        }
        let sql =
            format!("SELECT COUNT(*) AS ALL_ROWS, SUM(HASH({values})) AS DIGEST FROM {table}");
        let rows = client.read(&sql).await?;
        let (seen, digest) = (rows.single()?.count("ALL_ROWS")?, rows.single()?.optional("DIGEST"));
        // A row that a policy hides from us is in no digest.
        let hides_rows = catalog::table(client, table).await?.is_some_and(|it| it.rows > seen);
        Ok(hides_rows || (seen, digest.unwrap_or("0")) != (then.rows, &then.digest))
    }
}
