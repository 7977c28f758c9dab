//! Whether the key, the order and the special columns are sound.

use super::Survey;
use crate::catalog::text::Code;
use crate::catalog::{self, Column, Key};
use crate::error::Result;
use crate::kinds::dedup::baseline::Shape;
use crate::kinds::dedup::key::RecordKey;
use crate::kinds::dedup::plan::Columns;
use crate::kinds::dedup::{ASIDE, finished_at, is_aside, names_of};
use crate::plan::Expression;
use crate::warehouse::{Ident, list};

impl Survey<'_> {
    /// Chooses the deduplication key. A primary key follows a renamed column, so it may name one
    /// that nothing writes any more.
    pub fn choose_key(&mut self, columns: &[Column], keys: &[Key]) -> RecordKey {
        if let Some(key) = &self.plan.dedup.key {
            return RecordKey(key.clone());
        }
        let Some(primary) = keys.iter().find(|key| key.primary) else {
            self.refuse(
                "key",
                "the table has no primary key; name the key's columns in the plan's `key`",
            );
            return RecordKey::default();
        };
        let mut key = Vec::new();
        for column in &primary.columns {
            let live = is_aside(column)
                .then(|| Ident::exact(&column.as_str()[..column.as_str().len() - ASIDE.len()]));
            let column = live
                .filter(|live| names_of(columns).contains(live))
                .unwrap_or_else(|| column.clone());
            if !key.contains(&column) {
                key.push(column);
            }
        }
        RecordKey(key.iter().map(Expression::column).collect())
    }

    pub async fn judge_columns(&mut self, shape: &Shape) -> Result<()> {
        let dedup = &self.plan.dedup;
        let key = shape.key.columns();
        self.judge_ranking("key", &key, shape);
        let deleted_when = dedup.deleted_when.iter().flat_map(Expression::columns);
        self.judge_ranking("deleted_when", deleted_when, shape);
        self.judge_ranking(
            "order_by",
            dedup.order_by.iter().flat_map(|term| term.expression.columns()),
            shape,
        );
        self.judge_special_columns(shape);
        let can_be_run = !["order_by", "finished_at", "deleted_when"]
            .iter()
            .any(|topic| self.has_refused(topic));

        let public = names_of(shape.public_columns());
        for column in key
            .iter()
            .filter(|column| !public.contains(column) && names_of(&shape.columns).contains(column))
        {
            self.refuse(
                "key",
                format!(
                    "the view does not show {column}, so its rows could not be validated by key"
                ),
            );
        }
        if let Some(objection) = dedup.mechanism.objection_to_the_key(shape) {
            self.refuse("key", objection);
        }
        if shape.key.has(&dedup.columns.id) {
            self.refuse(
                "key",
                format!(
                    "{} is different in every row, so no row would be a duplicate; set `key`",
                    dedup.columns.id
                ),
            );
        }
        if shape.keys.iter().any(|key| key.columns.iter().any(is_aside)) {
            for table in catalog::referencing_tables(self.client, &shape.source.name).await? {
                self.refuse("key", format!("re-pointing the table's keys would drop the foreign key of {table}; drop it first"));
            }
        }
        if can_be_run {
            let tested = self.test_expressions(shape).await;
            self.attempt("order_by", "running the plan's expressions", tested)?;
        }
        Ok(())
    }

    fn judge_ranking<'c>(
        &mut self,
        topic: &'static str,
        used: impl IntoIterator<Item = &'c Ident>,
        shape: &Shape,
    ) {
        let roles = &self.plan.dedup.columns;
        for column in used {
            if !names_of(&shape.columns).contains(column) {
                self.refuse(
                    topic,
                    format!(
                        "the table has no column {column}; set `{topic}` or `columns` in the plan"
                    ),
                );
            } else if is_aside(column) {
                self.refuse(
                    topic,
                    format!(
                        "{column} was renamed aside and new rows leave it empty; use the live \
                         column in `{topic}`"
                    ),
                );
            } else if [&roles.duplicate_flag, &roles.finished_at].contains(&column) {
                self.refuse(
                    topic,
                    format!("only V1's task writes {column}, so it cannot be part of `{topic}`"),
                );
            }
        }
    }

    fn judge_special_columns(&mut self, shape: &Shape) {
        let dedup = &self.plan.dedup;
        let find = |name: &Ident| shape.column(name);
        let flag = &dedup.columns.duplicate_flag;
        if let Some(column) = find(flag).filter(|column| column.data_type != "BOOLEAN") {
            self.refuse("columns", format!("{flag} is {}, not BOOLEAN", column.data_type));
        }
        for column in &dedup.rename_aside {
            let aside = column.with_suffix(ASIDE);
            if find(column).is_none() {
                self.refuse("rename_aside", format!("the table has no column {column}"));
            } else if find(&aside).is_some() || aside.is_too_long() {
                self.refuse(
                    "rename_aside",
                    format!(
                        "{column} cannot be renamed to {aside}: that name is taken or too long"
                    ),
                );
            } else if shape.keys.iter().any(|key| key.columns.contains(column)) {
                self.refuse(
                    "rename_aside",
                    format!("{column} is part of a key; take it out of that key first"),
                );
            }
        }
        if let Some(expression) = &dedup.finished_at {
            if find(&dedup.columns.finished_at).is_none() {
                self.refuse(
                    "finished_at",
                    format!("the table has no column {} for it to fill", dedup.columns.finished_at),
                );
            }
            for column in expression
                .columns()
                .iter()
                .filter(|column| find(column).is_none() || *column == flag)
            {
                self.refuse(
                    "finished_at",
                    format!("it uses {column}, which the winning rows do not have"),
                );
            }
        }
        let is_unfit =
            |it: &&Column| it.parsed_type().is_geospatial() || it.parsed_type().is_structured();
        for column in shape.columns.iter().filter(is_unfit) {
            self.refuse(
                "columns",
                format!(
                    "{} is {}, which a dynamic table cannot refresh incrementally",
                    column.name, column.data_type
                ),
            );
        }
    }

    pub fn refuse_to_rename_clustering_columns(&mut self, cluster_by: &str) {
        let key = Code::new(cluster_by, &self.plan.table);
        for column in self.plan.dedup.rename_aside.iter().filter(|it| key.mentions_column(it)) {
            let text = format!(
                "{column} is part of the clustering key, and Snowflake cannot rename such a column; \
                 take it out of that key first"
            );
            self.refuse("rename_aside", text);
        }
    }

    pub fn warn_of_the_flag(&mut self, shape: &Shape, v1_deletes: bool) {
        let flag = &self.plan.dedup.columns.duplicate_flag;
        let is_in_use = shape.task.as_ref().is_some_and(|task| task.started);
        let arrives_as_a_survivor = |flag: &Column| {
            flag.default.as_ref().is_some_and(|it| it.eq_ignore_ascii_case("FALSE"))
        };
        match shape.column(flag) {
            None if !v1_deletes => {
                let text = format!(
                    "the table has no {flag}, so `oracle` will need a waiver if any key has several rows"
                );
                self.warn("oracle", text);
            }
            Some(column) if is_in_use && !arrives_as_a_survivor(column) => self.warn(
                "flags",
                "from `suspend` until `view`, new rows get no flag. Readers who filter on the flag \
                 will not see them yet, and readers who also take unflagged rows will see every \
                 version of a key",
            ),
            _ => {}
        }
    }

    /// Warns if readers have a finished-at column whose meaning the view cannot keep.
    pub fn can_show_refresh_times(&mut self, shape: &Shape) -> bool {
        let Some(column) = finished_at::column(self.plan, shape) else { return false };
        let Some(obstacle) = finished_at::obstacle(self.plan, column) else { return true };
        let text = format!(
            "{} will no longer say when a row became readable, because {obstacle}. A consumer that \
             reads by it since its last run must look back by more than the target lag, and once by \
             the length of the migration",
            column.name
        );
        self.warn("finished_at", text);
        false
    }

    /// A tie would let the winner change from one refresh to the next, so the order must have
    /// columns that are meant to be unique, and are.
    async fn test_expressions(&mut self, shape: &Shape) -> Result<()> {
        let (dedup, table) = (&self.plan.dedup, &shape.source.name);
        let order = dedup.order_by.iter().map(|term| term.expression.to_string());
        let finished_at = shape
            .columns
            .iter()
            .filter(|column| column.name == dedup.columns.finished_at)
            .zip(&dedup.finished_at);
        let key =
            shape.key.0.iter().filter(|it| it.as_column().is_none() && !self.has_refused("key"));
        let deleted_when = dedup.deleted_when.iter().map(|it| format!("IFF({it}, 1, 0)"));
        let values = order.chain(key.map(Expression::to_string)).chain(deleted_when);
        let values = values.chain(finished_at.map(|(column, expression)| column.cast(expression)));
        let values = list(values.enumerate().map(|(n, value)| format!("{value} AS VALUE_{n}")));
        let tried =
            format!("SELECT HASH_AGG(*) AS TRIED FROM (SELECT {values} FROM {table} LIMIT 1)");

        let last = list(shape.row_identity(dedup));
        if last.is_empty() {
            let Columns { id, file, file_row, .. } = &dedup.columns;
            let text = format!(
                "the order must end in a unique column, or rows could tie; add `{id} DESC`, or \
                 `{file} DESC, {file_row} DESC`"
            );
            self.refuse("order_by", text);
            return Ok(());
        }
        let ties = format!("SELECT COUNT(*) - COUNT(DISTINCT {last}) AS TIES FROM {table}");
        let rows =
            self.client.read(&format!("SELECT * FROM ({ties}) CROSS JOIN ({tried})")).await?;
        if let ties @ 1.. = rows.single()?.count("TIES")? {
            self.refuse(
                "order_by",
                format!(
                    "the order ends in {last}, which is not unique: {ties} rows repeat a value \
                     or have none"
                ),
            );
        }
        Ok(())
    }
}
