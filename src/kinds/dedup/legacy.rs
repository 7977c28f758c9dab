//! The same table in the account that is being left, as far as it can be compared with ours.

use super::baseline::Shape;
use super::plan::{DedupPlan, Legacy};
use super::{is_aside, names_of};
use crate::catalog::{self, Column};
use crate::error::{Error, Result};
use crate::warehouse::{Client, list};

pub struct LegacyTable {
    pub client: Client,
    /// Without ids and times of ingestion, which each account gives out for itself.
    pub compared: Vec<Column>,
    /// The condition for a survivor. It is NULL for a row that V1 has not processed.
    pub survives: String,
    /// Whether it holds superseded rows and the columns that the plan's order needs.
    pub can_be_ranked: bool,
}

impl LegacyTable {
    /// Whatever keeps it from being compared is [`Error::Refused`].
    pub async fn open(
        here: &Client,
        plan: &DedupPlan,
        legacy: &Legacy,
        shape: &Shape,
    ) -> Result<Self> {
        let Legacy { connection, table, .. } = legacy;
        let refuse = |cause: String| Err(Error::refused(cause));
        let client = match here.elsewhere(connection).await {
            Ok(client) => client,
            Err(error) => {
                return refuse(format!("the connection `{connection}` cannot be used: {error}"));
            }
        };
        if client.login.account == here.login.account
            && [&plan.table, &shape.source.name].contains(&table)
        {
            return refuse(format!(
                "`{connection}` leads to this account, so the table would be compared \
                 with itself; name the other account"
            ));
        }
        let Some((_, columns)) = catalog::relation(&client, table).await? else {
            return refuse(format!(
                "{table} does not exist in `{connection}`, or its role cannot see it"
            ));
        };
        let (theirs, roles) = (names_of(&columns), &plan.dedup.columns);
        let mut compared = shape.public_columns().to_vec();
        let own = [&roles.id, &roles.ingested_at, &roles.duplicate_flag, &roles.finished_at];
        compared.retain(|Column { name, .. }| {
            shape.key.columns().contains(name) || !(own.contains(&name) || is_aside(name))
        });
        if !names_of(&compared).contains(&roles.file) {
            return refuse(format!(
                "the table does not show {}, so its rows have no day; set `columns.file`",
                roles.file
            ));
        }
        let unlike = compared.iter().filter(|ours| {
            !columns
                .iter()
                .any(|theirs| theirs.name == ours.name && theirs.base_type() == ours.base_type())
        });
        let unlike = list(unlike.map(|column| format!("{} {}", column.name, column.base_type())));
        if !unlike.is_empty() {
            return refuse(format!(
                "{table} in `{connection}` lacks {unlike}; name a view there that has it"
            ));
        }
        let has_flag = theirs.contains(&roles.duplicate_flag);
        let mut ranking = plan.dedup.order_by.iter().flat_map(|term| term.expression.columns());
        Ok(Self {
            client,
            compared,
            survives: if has_flag {
                format!("NOT {}", roles.duplicate_flag)
            } else {
                "TRUE".to_owned()
            },
            can_be_ranked: has_flag && ranking.all(|column| theirs.contains(column)),
        })
    }
}
