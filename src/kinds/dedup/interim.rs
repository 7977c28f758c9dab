//! The rows that readers get from `raw` until `view`, while V1 no longer handles new ones.

use super::{Migration, names_of};
use crate::catalog::text;
use crate::warehouse::{Ident, ObjectName, list};

impl Migration {
    /// Whether readers would see a key twice from its next load on, unless the view prevents it.
    pub fn must_hide_reloads(&self) -> bool {
        self.loads_set_the_flag() || self.baseline.v1_deletes
    }

    /// What follows `FROM`. `stored_as` gives each column's name in `table`.
    pub fn interim_rows(&self, table: &ObjectName, stored_as: impl Fn(&Ident) -> Ident) -> String {
        let flag = stored_as(&self.plan.dedup.columns.duplicate_flag);
        let columns =
            names_of(&self.baseline.shape.columns).iter().map(stored_as).collect::<Vec<_>>();
        let rows = if self.baseline.v1_deletes {
            let (columns, rank) = (list(columns), self.rank(""));
            self.without_deletes(format!("(SELECT {columns} FROM {table} QUALIFY {rank} = 1)"))
        } else if self.loads_set_the_flag() {
            let (key, order) = (self.key(), list(self.order()));
            let place = format!("ROW_NUMBER() OVER (PARTITION BY {key}, {flag} ORDER BY {order})");
            let is_hidden = format!("NOT {flag} AND {place} > 1{}", self.or_is_a_delete());
            let values = columns.iter().map(|column| match *column == flag {
                true => format!("IFF({is_hidden}, TRUE, {flag}) AS {flag}"),
                false => column.to_string(),
            });
            format!("(SELECT {} FROM {table})", list(values))
        } else {
            table.to_string()
        };
        rows + &self.existing_filter(&flag).unwrap_or_default()
    }

    /// The `WHERE` clause of the user's own view, for a flag that is now called `stored`.
    pub fn existing_filter(&self, stored: &Ident) -> Option<String> {
        let filter = self.baseline.shape.view.as_ref()?.filter.as_ref()?;
        let flag = &self.plan.dedup.columns.duplicate_flag;
        let is_flag = |word| Ident::parse_path(word).is_ok_and(|path| path.last() == Some(flag));
        let words = text::tokens(filter).into_iter().map(|token| match token.text {
            word if is_flag(word) => stored.to_string(),
            word => word.to_owned(),
        });
        Some(format!("\nWHERE {}", words.collect::<Vec<_>>().join(" ")))
    }
}
