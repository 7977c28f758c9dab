//! Comparing two tables or views by name, as `cutover diff` does.

use super::{Comparison, Difference, Method, Side};
use crate::catalog::{self, Column, Kind};
use crate::warehouse::{Client, Ident, ObjectName, WarehouseError};

pub struct TableDifference {
    /// Columns that one side lacks or holds as another type. They are left out of the rows.
    pub column_faults: Vec<String>,
    pub compared_columns: Vec<Ident>,
    pub key: Vec<Ident>,
    pub rows: Difference,
}

#[derive(Debug, thiserror::Error)]
pub enum DiffError {
    #[error(transparent)]
    Warehouse(#[from] WarehouseError),
    #[error("{0} does not exist, or your role cannot see it; check the name and the connection")]
    Missing(ObjectName),
    #[error("the key column {0} is not in both tables with the same type; correct --key")]
    Key(Ident),
}

impl TableDifference {
    pub fn is_equal(&self) -> bool {
        self.column_faults.is_empty() && self.rows.equal
    }

    pub fn are_both_empty(&self) -> bool {
        self.rows.equal && self.rows.rows == [0, 0]
    }
}

/// Columns are matched by name. With no `key`, the first table's primary key pairs the samples.
pub async fn diff_tables(
    [(a_client, a), (b_client, b)]: [(&Client, &ObjectName); 2],
    key: &[Ident],
    method: Method,
) -> Result<TableDifference, DiffError> {
    let describe = async |client, name: &ObjectName| {
        catalog::relation(client, name).await?.ok_or_else(|| DiffError::Missing(name.clone()))
    };
    let ((kind, in_a), (_, in_b)) = (describe(a_client, a).await?, describe(b_client, b).await?);
    let (columns, column_faults) = match_columns(in_a, &in_b);
    let compared_columns: Vec<_> = columns.iter().map(|column| column.name.clone()).collect();
    if let Some(unknown) = key.iter().find(|name| !compared_columns.contains(name)) {
        return Err(DiffError::Key(unknown.clone()));
    }
    let mut key = key.to_vec();
    if key.is_empty() && kind == Kind::Table {
        let primary = catalog::keys(a_client, a).await?.into_iter().filter(|key| key.primary);
        key.extend(
            primary.flat_map(|key| key.columns).filter(|name| compared_columns.contains(name)),
        );
    }
    let sides = [(a_client, a), (b_client, b)]
        .map(|(client, name)| Side { client, rows: name.to_string() });
    let comparison = Comparison { sides, columns, key: key.clone(), ignored_keys: None };
    let rows = match compared_columns.is_empty() {
        true => Difference::default(),
        false => comparison.run(method).await?,
    };
    Ok(TableDifference { column_faults, compared_columns, key, rows })
}

fn match_columns(in_a: Vec<Column>, in_b: &[Column]) -> (Vec<Column>, Vec<String>) {
    let only_in_b = in_b.iter().filter(|b| in_a.iter().all(|a| a.name != b.name));
    let only_in_b: Vec<_> = only_in_b.map(|b| format!("{} is only in B", b.name)).collect();
    let (mut shared, mut faults) = (Vec::new(), Vec::new());
    for a in in_a {
        match in_b.iter().find(|b| b.name == a.name) {
            None => faults.push(format!("{} is only in A", a.name)),
            Some(b) if a.base_type() != b.base_type() => {
                faults.push(format!("{} is {} in A and {} in B", a.name, a.data_type, b.data_type))
            }
            // Either side's collation must be taken off.
            Some(b) if b.parsed_type().is_collated => shared.push(b.clone()),
            Some(_) => shared.push(a),
        }
    }
    (shared, [faults, only_in_b].concat())
}
