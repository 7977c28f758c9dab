//! The statements that make the copy and fill it.

use super::Conversion;
use super::steps::name::with_mark;
use super::types::Mapping;
use crate::catalog::Key;
use crate::steps::governance::Metadata;
use crate::warehouse::{list, literal};

impl Conversion {
    /// The statement that creates the empty copy. It attaches the policies at once, so that no row
    /// is ever there unprotected.
    pub fn create_copy(&self) -> String {
        let (plan, shape) = (&self.plan, &self.baseline.shape);
        let carried = self.carried(&shape.metadata);
        let columns = self.mappings.iter().map(|mapping| column_definition(mapping, &carried));
        let keys = carried.keys.iter().map(Key::declaration);
        let elements = columns.chain(keys).collect::<Vec<_>>().join(",\n    ");
        let mut clauses =
            vec![format!("CREATE ICEBERG TABLE {} (\n    {elements}\n)", self.names.iceberg)];
        if !plan.partition_by.is_empty() {
            clauses.push(format!("PARTITION BY ({})", list(&plan.partition_by)));
        }
        clauses.extend(carried.cluster_by.iter().map(|key| format!("CLUSTER BY ({key})")));
        clauses.push(format!("EXTERNAL_VOLUME = {}", literal(&shape.external_volume)));
        clauses.push("CATALOG = 'SNOWFLAKE'".to_owned());
        clauses
            .extend(plan.base_location.iter().map(|it| format!("BASE_LOCATION = {}", literal(it))));
        clauses.push(format!("ICEBERG_VERSION = {}", plan.version));
        clauses.push(format!("DATA_RETENTION_TIME_IN_DAYS = {}", shape.retention_days));
        clauses.push(format!(
            "COMMENT = {}",
            literal(with_mark(carried.comment.as_deref(), &self.stamp))
        ));
        clauses.extend(carried.protection().clauses(None));
        clauses.join("\n")
    }

    pub fn drop_copy(&self) -> String {
        format!("DROP ICEBERG TABLE {}", self.names.iceberg)
    }

    /// The statement that fills the copy. It uses `OVERWRITE`, so that a retry cannot duplicate
    /// rows.
    pub fn fill_copy(&self) -> String {
        let values =
            self.mappings.iter().map(|mapping| mapping.forward(&mapping.name().to_string()));
        format!(
            "INSERT OVERWRITE INTO {} ({})\nSELECT {}\nFROM {}",
            self.names.iceberg,
            list(self.mappings.iter().map(Mapping::name)),
            list(values),
            self.names.table
        )
    }
}

fn column_definition(mapping: &Mapping, carried: &Metadata) -> String {
    let mut words = vec![format!("{} {}", mapping.name(), mapping.target)];
    if let Some(column) = carried.column(mapping.name()) {
        words.extend(column.default.iter().map(|it| format!("DEFAULT {}", mapping.default(it))));
        words.extend((!column.nullable).then(|| "NOT NULL".to_owned()));
        words.extend(carried.protection().clauses(Some(&column.name)));
        words.extend(column.comment.iter().map(|comment| format!("COMMENT {}", literal(comment))));
    }
    words.join(" ")
}
