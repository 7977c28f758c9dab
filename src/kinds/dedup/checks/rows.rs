//! Whether the view has the right rows and the old table's shape.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Sides, evidence, tally};
use crate::catalog::{self, Column, Kind, Scope};
use crate::compare::first_rows;
use crate::engine::Context;
use crate::error::Result;
use crate::journal::{Check, Fault, Finding, named};
use crate::kinds::dedup::{Migration, names_of};
use crate::secrets::masked;
use crate::warehouse::{Client, ObjectName, list, literal};

const EMPTY: Fault = named!("no_rows", "there are no rows to compare");

#[derive(Serialize, Deserialize)]
struct Counts {
    view_rows: u64,
    raw_keys: u64,
    data_timestamp: String,
    query_ids: Vec<String>,
}

impl Counts {
    fn judge(self) -> Finding {
        let Self { view_rows, raw_keys, data_timestamp, .. } = &self;
        let examined = format!(
            "{view_rows} rows in the view; {raw_keys} keys in the raw table as of {data_timestamp}"
        );
        Finding::new(Check::ROW_COUNT, examined, json!(self))
            .fault_if(*raw_keys == 0, EMPTY)
            .faults(raw_keys.saturating_sub(*view_rows), named!("too_few_rows", "rows too few"))
            .faults(view_rows.saturating_sub(*raw_keys), named!("too_many_rows", "rows too many"))
    }
}

/// `row_count`, from the counts that `difference` has made, if it ran.
pub fn row_count_from(difference: &Finding) -> Option<Finding> {
    Counts::deserialize(&difference.evidence["counts"]).ok().map(Counts::judge)
}

impl Migration {
    pub(super) async fn row_count(&self, client: &Client, sides: Sides) -> Result<Finding> {
        let Sides { view, raw, data_timestamp } = sides;
        let keys = match self.is_a_delete() {
            Some(_) => self.owed_rows(&raw),
            None => format!("(SELECT DISTINCT {} FROM {raw})", self.key().selected()),
        };
        let query = format!(
            "SELECT VIEW_ROWS, RAW_KEYS FROM (SELECT COUNT(*) AS VIEW_ROWS FROM {view}) AS V CROSS JOIN \
             (SELECT COUNT(*) AS RAW_KEYS FROM {keys}) AS R"
        );
        let rows = client.read(&query).await?;
        let (view_rows, raw_keys) =
            (rows.single()?.count("VIEW_ROWS")?, rows.single()?.count("RAW_KEYS")?);
        Ok(Counts {
            view_rows,
            raw_keys,
            data_timestamp,
            query_ids: rows.query_id.into_iter().collect(),
        }
        .judge())
    }

    pub async fn unique_keys(&self, client: &Client, view: &str) -> Result<Finding> {
        let key = self.key();
        let query = format!(
            "SELECT COUNT(*) AS VIEW_KEYS, {} AS REPEATED_KEYS FROM (SELECT COUNT(*) AS \
             CUTOVER_ROWS FROM {view} GROUP BY {key})",
            tally("CUTOVER_ROWS > 1")
        );
        let rows = client.read(&query).await?;
        let (keys, repeated) =
            (rows.single()?.count("VIEW_KEYS")?, rows.single()?.count("REPEATED_KEYS")?);
        let mut finding = Finding::new(
            Check::UNIQUE_KEYS,
            format!("{keys} keys of ({key})"),
            evidence(&query, &rows)?,
        );
        if repeated > 0 {
            finding.samples = first_rows(
                client,
                &format!("SELECT {key} FROM {view} GROUP BY {key} HAVING COUNT(*) > 1"),
            )
            .await?;
        }
        Ok(finding
            .fault_if(keys == 0, EMPTY)
            .faults(repeated, named!("repeated_keys", "keys shown more than once")))
    }

    /// Reads the rows of `view`, if given one, for the values that the view makes up.
    pub async fn columns(
        &self,
        cx: Context<'_>,
        name: &ObjectName,
        view: Option<&String>,
    ) -> Result<Finding> {
        let (client, shape) = (cx.client, &self.baseline.shape);
        let carried = self.carried_comments(cx.replay)?;
        let expected = shape.public_columns();
        let found = catalog::columns(client, Kind::View, name).await?;
        let describe = |column: &Column| format!("{} {}", column.name, column.data_type);
        let evidence = json!({ "columns": found.iter().map(describe).collect::<Vec<_>>() });
        let mut finding = Finding::new(
            Check::COLUMNS,
            format!("{} columns, with their order, types and comments", expected.len()),
            evidence,
        );
        for position in 0..expected.len().max(found.len()) {
            let pair = [expected.get(position), found.get(position)];
            let [was, is] = pair.map(|column| column.map_or("absent".to_owned(), describe));
            let old_comment = carried.on_columns.get(position).and_then(|(_, it)| it.as_ref());
            let comment = pair[1].and_then(|column| column.comment.as_deref()).map(masked);
            finding = finding
                .fault_if(
                    was != is,
                    named!("column_changed", "column {} was {} and is {}", position + 1, was, is),
                )
                .fault_if(
                    was == is && old_comment != comment.as_ref(),
                    named!("column_comment_changed", "the comment on {} has changed", was),
                );
        }
        let comment =
            catalog::objects(client, Scope::Named(name)).await?.pop().and_then(|view| view.comment);
        let comment = comment.as_deref().map(masked);
        let was = carried.on_the_name.as_ref().map_or("none".to_owned(), literal);
        let changed =
            named!("table_comment_changed", "the table's comment has changed from {}", was);
        finding = finding.fault_if(comment != carried.on_the_name, changed);

        let roles = &self.plan.dedup.columns;
        let mut rules = vec![
            (&roles.duplicate_flag, "IS DISTINCT FROM FALSE"),
            (&roles.finished_at, "IS NULL"),
        ];
        rules.retain(|(column, _)| self.shows(column) && names_of(&found).contains(column));
        let Some(view) = view.filter(|_| !rules.is_empty()) else { return Ok(finding) };
        let rules: Vec<_> =
            rules.into_iter().map(|(column, wrong)| format!("{column} {wrong}")).collect();
        let counts =
            list(rules.iter().enumerate().map(|(n, rule)| format!("{} AS WRONG_{n}", tally(rule))));
        let rows = client.read(&format!("SELECT {counts} FROM {view}")).await?;
        for (n, rule) in rules.iter().enumerate() {
            finding = finding.faults(
                rows.single()?.count(&format!("WRONG_{n}"))?,
                named!("wrong_values", "rows where {}", rule),
            );
        }
        Ok(finding)
    }

    pub(super) async fn difference(&self, client: &Client, sides: Sides) -> Result<Finding> {
        let (shape, method) = (&self.baseline.shape, self.plan.dedup.difference);
        let (values, winners) = (self.public_values(&self.split()), self.owed_rows(&sides.raw));
        let [shown, expected] = [&sides.view, &format!("(SELECT {values} FROM {winners})")]
            .map(|rows| self.without_refresh_times(rows));
        let found = self
            .comparison(client, [&shown, &expected], shape.public_columns())
            .run(method)
            .await?;
        let ([view_rows, raw_keys], [extra, missing]) =
            (found.rows, found.unmatched.unwrap_or_default());
        let examined = format!(
            "{view_rows} rows of the view against {raw_keys} winners of the raw table, in every column"
        );
        let counts = Counts {
            view_rows,
            raw_keys,
            data_timestamp: sides.data_timestamp,
            query_ids: found.query_ids,
        };
        let evidence = json!({ "method": method, "counts": counts, "only_in_view": extra, "only_in_raw": missing });
        let samples =
            found.samples.iter().map(|sample| sample.describe(["the view", "the raw table"]));
        let mut finding = Finding {
            samples: samples.collect(),
            ..Finding::new(Check::DIFFERENCE, examined, evidence)
        }
        .fault_if(found.rows == [0, 0], EMPTY)
        .fault_if(
            !found.equal && extra + missing == 0,
            named!("rows_moved", "the rows changed while they were compared"),
        )
        .faults(extra, named!("extra_rows", "rows of the view that are no winner"))
        .faults(missing, named!("missing_winners", "winners that the view lacks"));
        finding.detail.extend(self.names.history.iter().filter(|_| extra > 0).map(|history| {
            format!(
                "; a row that is erased from the raw table must be deleted from {history} and {} too",
                self.names.oracle
            )
        }));
        Ok(finding)
    }
}
