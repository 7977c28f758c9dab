//! The statements that define the dynamic table, the streams and the clone.

use super::Migration;
use super::baseline::Shape;
use crate::warehouse::{ObjectName, list, literal};

impl Shape {
    /// A subquery for the landing table's changes, as its stream shows them. `span` is its `AT` and
    /// `END`, with a space before each. In a refresh it is empty.
    pub fn changes(&self, span: &str) -> String {
        let information = if self.is_append_only { "APPEND_ONLY" } else { "DEFAULT" };
        format!(
            "(SELECT * FROM {} CHANGES(INFORMATION => {information}){span})",
            self.landing.name()
        )
    }

    /// What follows a stream's name to make one like the task's, at the point in the `AT` clause `at`.
    pub fn stream_definition(&self, at: &str, comment: Option<&str>) -> String {
        let comment = comment.map(|it| format!(" COMMENT = {}", literal(it))).unwrap_or_default();
        let append_only = if self.is_append_only { " APPEND_ONLY = TRUE" } else { "" };
        format!("ON TABLE {}{at}{append_only}{comment}", self.landing.name())
    }
}

pub fn at_stream(stream: &ObjectName) -> String {
    format!(" AT (STREAM => {})", literal(stream))
}

pub fn at_time(instant: &str) -> String {
    format!(" AT (TIMESTAMP => {instant})")
}

impl Migration {
    pub(super) fn create_snapshot(&self) -> String {
        let (kind, comment) = (self.shape().target.kind(), literal(self.stamp.as_str()));
        format!(
            "CREATE {kind} {} CLONE {} COMMENT = {comment}",
            self.names.snapshot, self.names.table
        )
    }

    /// With nothing downstream it does not refresh, and so equals its backfill until it is given a lag.
    pub(super) fn create_dynamic_table(
        &self,
        backfill: &ObjectName,
        stream: &ObjectName,
    ) -> String {
        self.dynamic_table_from(&format!("\nBACKFILL FROM {backfill}\nSTART{}", at_stream(stream)))
    }

    /// `start` is the clauses that say which rows and changes it starts with.
    pub(super) fn dynamic_table_from(&self, start: &str) -> String {
        let shape @ Shape { target, statement, .. } = self.shape();
        let columns = list(target.columns.iter().map(|it| format!("{} {}", it.name, it.data_type)));
        let clustering = list(target.cluster_by.iter().map(|key| format!("\nCLUSTER BY ({key})")));
        let refresh = statement.with_tables(&statement.text(), |table| match table {
            _ if *table == statement.target => "SELF".to_owned(),
            _ if *table == shape.stream.name => shape.changes(""),
            lookup => lookup.to_string(),
        });
        format!(
            "CREATE {}DYNAMIC TABLE {} ({columns})\nTARGET_LAG = DOWNSTREAM\nWAREHOUSE = {}\n\
             REFRESH_MODE = CUSTOM_INCREMENTAL{clustering}\nDATA_RETENTION_TIME_IN_DAYS = {}\n\
             COMMENT = {}{start}\nREFRESH USING (\n{refresh}\n)",
            if target.transient { "TRANSIENT " } else { "" },
            self.names.dynamic_table,
            self.plan.warehouse,
            target.retention_days.max(1),
            literal(self.stamp.as_str()),
        )
    }

    pub(super) fn copy_back(&self) -> String {
        let (columns, names) = (list(self.shape().target.column_names()), &self.names);
        format!(
            "INSERT OVERWRITE INTO {} ({columns}) SELECT {columns} FROM {}",
            names.original, names.dynamic_table
        )
    }
}
