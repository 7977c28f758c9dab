//! The table, a view over it, and its first rows.

use super::row_generator::{self, Draft};
use super::{Replicator, RowGenerator};
use crate::catalog::{self, Column, ExistingView, Grants, Key, Kind, Object};
use crate::error::Result;
use crate::rehearse::{Gap, Promise};
use crate::warehouse::{Ident, ObjectName, list, literal};

const ROWS_PER_INSERT: usize = 500;
/// How many rows each made-up key has.
const VERSIONS: [u32; 6] = [1, 2, 3, 1, 2, 1];

type Cells = Vec<Option<String>>;

/// A real table's definition.
pub struct Source<'a> {
    pub object: &'a Object,
    /// What follows `CREATE`.
    pub kind: &'a str,
    pub columns: &'a [Column],
    pub keys: &'a [Key],
    pub grants: &'a Grants,
    pub change_tracking: bool,
    pub row_timestamps: bool,
}

impl Replicator<'_> {
    /// Gives the columns as the sandbox has them. `sample` is how many real rows to copy, and the
    /// key whose rows stay together.
    pub async fn table(
        &mut self,
        source: &Source<'_>,
        sample: Option<(u32, &[Ident])>,
    ) -> Result<Vec<Column>> {
        let name = &source.object.name;
        let mut rows = Vec::new();
        if let Some((size, key)) = sample {
            rows = self.sample(source, size, key).await?;
            self.real_rows = Some(rows.len());
        }
        let mut definitions = Vec::new();
        for (index, column) in source.columns.iter().enumerate() {
            let numbers = rows.iter().filter_map(|row| row[index].as_ref()?.parse::<i64>().ok());
            let unused = numbers.max().unwrap_or(0).saturating_add(1);
            definitions.push(self.column(name, column, unused).await?);
        }
        let mut statements = vec![format!(
            "CREATE {} {name} ({}) CHANGE_TRACKING = {}{}",
            source.kind,
            list(definitions),
            source.change_tracking,
            commented(" COMMENT = ", source.object.comment.as_ref())
        )];
        statements.extend(source.keys.iter().map(|key| {
            let kind = if key.primary { "PRIMARY KEY" } else { "UNIQUE" };
            let (columns, rely) = (list(&key.columns), if key.rely { " RELY" } else { "" });
            format!("ALTER TABLE {name} ADD CONSTRAINT {} {kind} ({columns}){rely}", key.name)
        }));
        // A primary key has made its columns NOT NULL.
        let keyed = |it: &&Column| source.keys.iter().any(|key| key.columns.contains(&it.name));
        statements.extend(
            source
                .columns
                .iter()
                .filter(keyed)
                .filter(|it| it.nullable)
                .map(|it| format!("ALTER TABLE {name} ALTER COLUMN {} DROP NOT NULL", it.name)),
        );
        statements
            .push(format!("ALTER TABLE {name} SET ROW_TIMESTAMP = {}", source.row_timestamps));
        for sql in statements {
            self.site.change_as(self.owner(), name, &sql).await?;
        }
        self.grant(format!("TABLE {name}"), &source.grants.others).await?;
        let columns = catalog::columns(&self.site.admin, Kind::Table, name).await?;
        self.insert(name, &columns, &rows).await?;
        Ok(columns)
    }

    pub async fn view(&mut self, name: &ObjectName, view: &ExistingView) -> Result<()> {
        let labels = view.columns.iter().map(|column| {
            format!("{}{}", column.name, commented(" COMMENT ", column.comment.as_ref()))
        });
        let sql = format!(
            "CREATE {}VIEW {name} ({}){} AS {}",
            if view.secure { "SECURE " } else { "" },
            list(labels),
            commented(" COMMENT = ", view.comment.as_ref()),
            view.query
        );
        self.site.change_as(self.owner(), name, &sql).await?;
        self.grant(format!("VIEW {name}"), &view.grants.others).await
    }

    pub async fn make_up_rows(&self, table: &ObjectName, generator: &RowGenerator) -> Result<()> {
        let columns: Vec<_> = generator.filled().cloned().collect();
        let keys =
            VERSIONS.into_iter().zip(0..).flat_map(|(count, key)| (0..count).map(move |_| key));
        let rows = keys.zip(0..).map(|(key, serial)| {
            columns.iter().map(|column| generator.value(column, Draft { key, serial })).collect()
        });
        self.insert(table, &columns, &rows.collect::<Vec<_>>()).await
    }

    /// The rows with the lowest hashes of their key, and all that tie with the last of them.
    async fn sample(&self, source: &Source<'_>, size: u32, key: &[Ident]) -> Result<Vec<Cells>> {
        let (table, hash) = (&source.object.name, format!("HASH({})", list(key)));
        let sql = format!(
            "SELECT {} FROM {table} WHERE {hash} <= (SELECT MAX(CUTOVER_HASH) FROM \
             (SELECT {hash} AS CUTOVER_HASH FROM {table} ORDER BY 1 LIMIT {size}))",
            list(source.columns.iter().map(|column| &column.name))
        );
        self.real.use_warehouse(self.file.plan.build_warehouse()).await?;
        Ok(self.real.read(&sql).await?.cells)
    }

    /// A definition that the sandbox takes. `unused` is above every number that will be copied.
    async fn column(&mut self, table: &ObjectName, real: &Column, unused: i64) -> Result<String> {
        let (subject, mut column) = (format!("the column {}", real.name), real.clone());
        if let Some(why) = self.refusal_of(table, &column.data_type).await? {
            let plain = real.parsed_type().uncollated;
            let is_known = self.refusal_of(table, plain).await?.is_none();
            column.data_type = if is_known { plain } else { "VARCHAR" }.to_owned();
            let detail = format!("{why}; {} stood in for {}", column.data_type, real.data_type);
            self.gaps.push(Gap::new(&subject, detail).leaving_untested(Promise::P4));
        }
        let counter = format!(" AUTOINCREMENT START {unused} INCREMENT 1");
        let default = match &real.default {
            None => String::new(),
            Some(default) if default.starts_with("IDENTITY") => counter,
            Some(default) if real.is_generated_id() => {
                self.gaps.push(Gap::new(subject, format!("an identity stood in for {default}")));
                counter
            }
            Some(default) => {
                let clause = format!(" DEFAULT {default}");
                match self.refusal_of(table, &format!("{}{clause}", column.data_type)).await? {
                    None => clause,
                    Some(why) => {
                        let detail = format!("{why}; a constant stood in for its default");
                        self.gaps.push(Gap::new(subject, detail));
                        let constant = literal(
                            row_generator::value(&column, 0)
                                .replace(row_generator::MADE_UP_PREFIX, ""),
                        );
                        format!(" DEFAULT {}", row_generator::typed(constant, &column))
                    }
                }
            }
        };
        let null = if column.nullable { "" } else { " NOT NULL" };
        let comment = commented(" COMMENT ", column.comment.as_ref());
        Ok(format!("{} {}{default}{null}{comment}", column.name, column.data_type))
    }

    /// Why the sandbox would not make such a column, if it would not.
    async fn refusal_of(&self, table: &ObjectName, definition: &str) -> Result<Option<String>> {
        let create = format!("CREATE TABLE {table} (TRIED {definition})");
        let refusal = self.attempt(self.owner(), table, &create).await?;
        self.run(&format!("DROP TABLE IF EXISTS {table}")).await?;
        Ok(refusal)
    }

    async fn insert(&self, table: &ObjectName, columns: &[Column], rows: &[Cells]) -> Result<()> {
        let names = list(columns.iter().map(|column| &column.name));
        let values =
            columns.iter().zip(1..).map(|(it, n)| row_generator::typed(format!("COLUMN{n}"), it));
        let head = format!("INSERT INTO {table} ({names}) SELECT {} FROM VALUES", list(values));
        let cell = |cell: &Option<String>| cell.as_ref().map_or("NULL".to_owned(), literal);
        for batch in rows.chunks(ROWS_PER_INSERT) {
            let tuples = batch.iter().map(|row| format!("({})", list(row.iter().map(cell))));
            self.run(&format!("{head} {}", list(tuples))).await?;
        }
        Ok(())
    }
}

fn commented(keyword: &str, comment: Option<&String>) -> String {
    comment.map(|comment| format!("{keyword}{}", literal(comment))).unwrap_or_default()
}
