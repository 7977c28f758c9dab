//! What identifies a record, and what tells its rows apart.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Migration;
use super::baseline::Shape;
use super::plan::Settings;
use crate::catalog::Column;
use crate::compare::Comparison;
use crate::plan::{Expression, ExpressionError, OrderTerm};
use crate::warehouse::{Client, Ident, list};

/// The deduplication key: columns, or expressions over them. It displays as a list of those.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "Vec<Stored>", try_from = "Vec<Stored>")]
pub struct RecordKey(pub Vec<Expression>);

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Stored {
    Column(Ident),
    Computed { expression: String },
}

impl From<RecordKey> for Vec<Stored> {
    fn from(key: RecordKey) -> Self {
        let stored = |part: &Expression| match part.as_column() {
            Some(column) => Stored::Column(column.clone()),
            None => Stored::Computed { expression: part.to_string() },
        };
        key.0.iter().map(stored).collect()
    }
}

impl TryFrom<Vec<Stored>> for RecordKey {
    type Error = ExpressionError;

    fn try_from(parts: Vec<Stored>) -> Result<Self, ExpressionError> {
        let read = |part| match part {
            Stored::Column(column) => Ok(Expression::column(&column)),
            Stored::Computed { expression } => expression.parse(),
        };
        parts.into_iter().map(read).collect::<Result<_, _>>().map(Self)
    }
}

impl fmt::Display for RecordKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&list(&self.0))
    }
}

impl RecordKey {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the column, as it is, is one of its parts.
    pub fn has(&self, column: &Ident) -> bool {
        self.0.contains(&Expression::column(column))
    }

    /// Its parts, if each is a column.
    pub fn as_columns(&self) -> Option<Vec<Ident>> {
        self.0.iter().map(|part| part.as_column().cloned()).collect()
    }

    /// Every column that it reads, once.
    pub fn columns(&self) -> Vec<Ident> {
        let mut columns = Vec::new();
        for column in self.0.iter().flat_map(Expression::columns) {
            columns.extend((!columns.contains(column)).then(|| column.clone()));
        }
        columns
    }

    /// What each part is called in [`Self::selected`] and [`Self::added_to`].
    pub fn names(&self) -> Vec<Ident> {
        let name = |(part, n): (&Expression, u32)| {
            part.as_column().cloned().unwrap_or_else(|| Ident::exact(format!("CUTOVER_KEY{n}")))
        };
        self.0.iter().zip(1..).map(name).collect()
    }

    /// A select list of its parts.
    pub fn selected(&self) -> String {
        list(self.0.iter().zip(self.names()).map(|(part, name)| match part.as_column() {
            Some(_) => name.to_string(),
            None => format!("{part} AS {name}"),
        }))
    }

    /// What follows `FROM` for `rows` with a column for each part that is not one already.
    pub fn added_to(&self, rows: impl fmt::Display) -> String {
        match list(self.computed().map(|(part, name)| format!("{part} AS {name}"))) {
            none if none.is_empty() => rows.to_string(),
            values => format!("(SELECT *, {values} FROM {rows})"),
        }
    }

    fn computed(&self) -> impl Iterator<Item = (&Expression, Ident)> {
        self.0.iter().zip(self.names()).filter(|(part, _)| part.as_column().is_none())
    }
}

impl Settings {
    /// The condition that a row is a delete record, if the plan has one. It is never NULL.
    pub fn is_a_delete(&self) -> Option<String> {
        self.deleted_when.as_ref().map(|it| format!("COALESCE({it}, FALSE)"))
    }
}

impl Shape {
    /// The columns of the plan's order that are meant to be unique together, and so break every tie:
    /// its last, or else the file's name and the row's number. Empty if it has neither.
    pub fn row_identity(&self, plan: &Settings) -> Vec<Ident> {
        let ordered = || plan.order_by.iter().map(|term| term.expression.as_column());
        let is_meant_unique = |name: &&Ident| {
            **name == plan.columns.id
                || self.column(name).is_some_and(Column::is_generated_id)
                || self.keys.iter().any(|key| !key.primary && key.columns == [(*name).clone()])
        };
        if let Some(last) = ordered().next_back().flatten().filter(is_meant_unique) {
            return vec![last.clone()];
        }
        let place = vec![plan.columns.file.clone(), plan.columns.file_row.clone()];
        let is_ordered = |column| ordered().any(|it| it == Some(column));
        if place.iter().all(is_ordered) { place } else { Vec::new() }
    }
}

impl Migration {
    pub fn key(&self) -> &RecordKey {
        &self.baseline.shape.key
    }

    pub fn row_identity(&self) -> Vec<Ident> {
        self.baseline.shape.row_identity(&self.plan.dedup)
    }

    /// Whether a row is known by its file and number, which repeat if that name is loaded again.
    pub fn identities_can_repeat(&self) -> bool {
        self.row_identity().len() > 1
    }

    /// The plan's order. Of two loads of one file name, the later wins.
    pub fn order(&self) -> Vec<OrderTerm> {
        let mut order = self.plan.dedup.order_by.clone();
        let ingested_at = self.column(&self.plan.dedup.columns.ingested_at);
        let later = ingested_at.map(|column| Expression::column(&column.name)).filter(|later| {
            self.identities_can_repeat() && order.iter().all(|term| term.expression != *later)
        });
        order.extend(later.map(OrderTerm::descending));
        order
    }

    /// Every column that has a say in which rows readers get.
    pub fn deciding_columns(&self) -> Vec<Ident> {
        let order = self.order().into_iter().map(|term| term.expression);
        let all = Vec::from_iter(order.chain(self.plan.dedup.deleted_when.clone()));
        RecordKey([&self.key().0[..], &all].concat()).columns()
    }

    pub fn rank(&self, last_resort: &str) -> String {
        let (key, order) = (self.key(), list(self.order()));
        format!("ROW_NUMBER() OVER (PARTITION BY {key} ORDER BY {order}{last_resort})")
    }

    pub fn is_a_delete(&self) -> Option<String> {
        self.plan.dedup.is_a_delete()
    }

    /// ` OR` the row is a delete record, to follow the condition that it loses.
    pub fn or_is_a_delete(&self) -> String {
        self.is_a_delete().map(|it| format!(" OR {it}")).unwrap_or_default()
    }

    /// What follows `FROM` for those of the `winners` that readers see.
    pub fn without_deletes(&self, winners: String) -> String {
        match self.is_a_delete() {
            Some(is_a_delete) => format!("(SELECT * FROM {winners} WHERE NOT {is_a_delete})"),
            None => winners,
        }
    }

    /// Compares `columns` of two sets of rows, and pairs the rows that differ by their key.
    pub fn comparison<'a>(
        &self,
        client: &'a Client,
        sides: [&str; 2],
        columns: &[Column],
    ) -> Comparison<'a> {
        let key = self.key();
        let computed = key.computed().map(|(_, name)| Column {
            name,
            data_type: String::new(),
            nullable: true,
            default: None,
            comment: None,
            policy: None,
        });
        let columns = Vec::from_iter(columns.iter().cloned().chain(computed));
        let [a, b] = sides.map(|rows| key.added_to(rows));
        Comparison::within(client, [&a, &b], &columns, &key.names())
    }
}
