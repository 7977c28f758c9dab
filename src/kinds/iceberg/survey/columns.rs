//! Whether the columns and their values can go to Iceberg.

use super::Survey;
use crate::catalog::{self, text};
use crate::error::{Error, Result};
use crate::kinds::iceberg::baseline::{Profile, Shape};
use crate::kinds::iceberg::plan::{Partition, Transform};
use crate::kinds::iceberg::types::Mapping;
use crate::warehouse::{Ident, list, tally};

impl Survey<'_> {
    pub fn judge_columns(&mut self, shape: &Shape) {
        let (plan, metadata) = (self.plan, &shape.metadata);
        for column in metadata.columns.iter().filter(|it| Mapping::of(it, plan.version).is_none()) {
            let (name, data_type) = (&column.name, &column.data_type);
            let text = format!(
                "{name} is {data_type}, which cannot be converted; change its type or drop it"
            );
            self.refuse("columns", text);
        }
        let accepted = plan.accept_loss.iter().flatten().map(|name| ("accept_loss", name));
        let partitioned = plan.partition_by.iter().map(|it| ("partition_by", &it.column));
        for (key, name) in
            accepted.chain(partitioned).filter(|(_, it)| metadata.column(it).is_none())
        {
            self.refuse(key, format!("the table has no column {name}; correct the plan"));
        }
        for partition @ Partition { column, transform } in &plan.partition_by {
            let mapping = metadata.column(column).and_then(|it| Mapping::of(it, plan.version));
            if let Some(Mapping { target, .. }) =
                mapping.filter(|it| !takes(*transform, &it.target))
            {
                let text =
                    format!("Iceberg has no partition {partition} of a {target}; choose another");
                self.refuse("partition_by", text);
            }
        }
    }

    /// Looks for defaults that the copy will lose. A pipe that leaves such a column to its default
    /// would fail every file.
    pub fn judge_lost_defaults(&mut self, shape: &Shape) -> Result<()> {
        let carried = shape.metadata.as_iceberg(self.plan, false);
        let pairs = shape.metadata.columns.iter().zip(&carried.columns);
        for (old, new) in
            pairs.filter(|(old, new)| self.plan.promotes() && old.default != new.default)
        {
            let name = &old.name;
            self.warn(
                "defaults",
                format!("{name} loses its default, so writers must give its value"),
            );
            for pipe in &shape.pipes {
                // A load by name never uses a default.
                let copy = pipe.copy()?;
                if !new.nullable && !copy.fills(name) && !copy.loads_by_name() {
                    let text = format!(
                        "{} leaves {name} to that default, and it is NOT NULL; have the pipe fill it",
                        pipe.name()
                    );
                    self.refuse("defaults", text);
                }
            }
        }
        Ok(())
    }

    /// Refuses a pipe that gives a VARIANT to a column that becomes text. A whole document would fail
    /// its file, and a string would lose its quotes, so that `"1"` and `1` could not be told apart.
    pub async fn refuse_documents_into_text(&mut self, shape: &Shape) -> Result<()> {
        let mappings = Mapping::of_supported(&shape.metadata.columns, self.plan.version);
        let all = Vec::from_iter(shape.metadata.columns.iter().map(|it| it.name.clone()));
        for pipe in shape.pipes.iter().filter(|_| self.plan.promotes()) {
            let (name, copy) = (pipe.name(), pipe.copy()?);
            let mut loaded = copy.assignments(&all);
            loaded.retain(|(column, value)| {
                mappings.iter().any(|it| it.becomes_text() && it.name() == column)
                    && !text::Code::new(value, name).has("TO_JSON")
            });
            if loaded.is_empty() {
                continue;
            }
            let format = catalog::file_format(self.client, &copy).await;
            let format = self.attempt("pipes", &format!("reading the format of {name}"), format)?;
            let kind = format.and_then(|format| text::option(&format, "TYPE"));
            let kind = kind.unwrap_or_else(|| "CSV".to_owned());
            // A bare field of a CSV file is JSON text already.
            loaded.retain(|(_, value)| {
                !kind.eq_ignore_ascii_case("CSV") || value.contains(['(', ':'])
            });
            if let Some((column, value)) = loaded.first() {
                let text = format!(
                    "{name} loads {kind} into {column}, which becomes text and would not keep it as \
                     JSON; set `iceberg_version: 3`, or have the pipe's COPY select `TO_JSON({value})`"
                );
                self.refuse("pipes", text);
            }
        }
        Ok(())
    }

    /// Reads the rows once, as the owner alone.
    pub async fn profile(&mut self, shape: &Shape) -> Result<Profile> {
        let (client, plan, key) = (self.client, self.plan, shape.metadata.primary_key());
        let mappings = Mapping::of_supported(&shape.metadata.columns, plan.version);
        let losses: Vec<_> = (mappings.iter())
            .flat_map(|it| {
                it.losses().into_iter().map(|(what, condition)| (it.name(), what, condition))
            })
            .collect();
        let mut counts = key_counts(key, &mappings);
        counts.extend(
            losses.iter().enumerate().map(|(n, (.., it))| format!("{} AS LOSS{n}", tally(it))),
        );

        let stored = async || {
            Ok::<_, Error>(catalog::table(client, &plan.table).await?.map_or(0, |it| it.rows))
        };
        let before = stored().await?;
        let sql = format!("SELECT COUNT(*) AS ALL_ROWS, {} FROM {}", list(counts), plan.table);
        let rows = client.read(&sql).await?;
        let row = rows.single()?;
        let mut profile = Profile {
            rows: row.count("ALL_ROWS")?,
            distinct_keys: row.count("OLD_KEYS")?,
            null_keys: row.count("NULL_KEYS")?,
            ..Profile::default()
        };
        // Writers are still running, so the stored count may have moved meanwhile.
        if let hidden @ 1.. = before.min(stored().await?).saturating_sub(profile.rows) {
            let text = format!(
                "a policy hides {hidden} rows from {}, which the copy would lack; exempt that role",
                plan.owner
            );
            self.refuse("visibility", text);
        }
        if let merged @ 1.. = profile.distinct_keys.saturating_sub(row.count("NEW_KEYS")?) {
            let text = format!(
                "{merged} keys differ from another only in what Iceberg drops; change the primary key"
            );
            self.refuse("key", text);
        }
        for (n, (name, what, _)) in losses.into_iter().enumerate() {
            let count = row.count(&format!("LOSS{n}"))?;
            profile.losses.entry(name.clone()).or_default().insert(what.to_owned(), count);
            match (count, plan.accepts_loss_in(name)) {
                (0, _) => {}
                (_, true) => self.warn("loss", format!("{count} values of {name} lose {what}")),
                (_, false) => {
                    let text = format!(
                        "{count} values of {name} would lose {what}; to accept that, list it in `accept_loss`"
                    );
                    self.refuse("loss", text);
                }
            }
        }
        Ok(profile)
    }
}

/// Expressions that count the distinct keys before and after conversion, and the rows with a NULL
/// in their key.
fn key_counts(key: &[Ident], mappings: &[Mapping]) -> Vec<String> {
    let keyed: Vec<_> = mappings.iter().filter(|mapping| key.contains(mapping.name())).collect();
    let counts = match &keyed[..] {
        [] => ["0"; 3].map(str::to_owned),
        keyed => [
            format!("COUNT(DISTINCT {})", list(keyed.iter().map(|it| it.name()))),
            format!(
                "COUNT(DISTINCT {})",
                list(keyed.iter().map(|it| it.forward(&it.name().to_string())))
            ),
            tally(
                key.iter().map(|name| format!("{name} IS NULL")).collect::<Vec<_>>().join(" OR "),
            ),
        ],
    };
    let names = ["OLD_KEYS", "NEW_KEYS", "NULL_KEYS"];
    counts.iter().zip(names).map(|(count, name)| format!("{count} AS {name}")).collect()
}

/// Whether Iceberg defines the transform on a column of this type.
fn takes(transform: Transform, target: &str) -> bool {
    let is_timestamp = target.starts_with("TIMESTAMP");
    match transform {
        Transform::Identity => target != "VARIANT",
        Transform::Bucket(_) => !matches!(target, "VARIANT" | "DOUBLE" | "BOOLEAN"),
        Transform::Year | Transform::Month | Transform::Day => is_timestamp || target == "DATE",
        Transform::Hour => is_timestamp,
    }
}
