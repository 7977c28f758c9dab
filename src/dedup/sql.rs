//! The statements that define the clone and the views.

use super::Migration;
use super::comments::Comments;
use super::front::Face;
use super::mechanism::aliased;
use crate::catalog::{Column, text};
use crate::warehouse::{Ident, ObjectName, instant, list, literal};

impl Migration {
    pub(super) fn create_oracle(&self, source: &ObjectName) -> String {
        let (kind, comment) = (self.baseline.shape.table_kind(), literal(self.stamp.as_str()));
        format!("CREATE {kind} {} CLONE {source} COMMENT = {comment}", self.names.oracle)
    }

    /// The select list that makes winning rows look like the old table.
    pub(super) fn public_values(&self) -> String {
        let roles = &self.plan.dedup.columns;
        list(self.baseline.shape.public_columns().iter().map(|column| match &column.name {
            name if *name == roles.duplicate_flag => format!("FALSE AS {name}"),
            name if *name == roles.finished_at => format!("{} AS {name}", self.finished_at(column)),
            name => name.to_string(),
        }))
    }

    /// Never NULL, and made of stored values alone so that it does not move between reads.
    fn finished_at(&self, column: &Column) -> String {
        let dedup = &self.plan.dedup;
        let ingested_at = self.column(&dedup.columns.ingested_at);
        let mut candidates: Vec<_> = dedup.finished_at.iter().map(ToString::to_string).collect();
        candidates.push(column.name.to_string());
        candidates.extend(ingested_at.map(|column| column.name.to_string()));
        if ingested_at.is_none_or(|column| column.nullable) {
            candidates.push(instant(self.baseline.shape.source.created_on));
        }
        let as_its_type = |value| format!("CAST({value} AS {})", column.data_type);
        as_its_type(format!("COALESCE({})", list(candidates.into_iter().map(as_its_type))))
    }

    /// The query of one of our views.
    pub(super) fn face_query(&self, face: Face) -> String {
        let (values, source) = match face {
            Face::Oracle => {
                (self.passed_through(Ident::clone), self.filtered(&self.names.oracle, Ident::clone))
            }
            Face::Raw => {
                let rename = |column: &Ident| self.raw_name(column);
                (self.passed_through(rename), self.filtered(&self.names.raw, rename))
            }
            Face::Winners => (self.public_values(), self.current_winners()),
        };
        format!("SELECT {}\n{values}\nFROM {source}", face.mark(&self.stamp))
    }

    fn passed_through(&self, stored_as: impl Fn(&Ident) -> Ident) -> String {
        list(
            self.baseline
                .shape
                .public_columns()
                .iter()
                .map(|column| aliased(stored_as(&column.name), &column.name)),
        )
    }

    /// `table`, less the rows that an existing view hid.
    fn filtered(&self, table: &ObjectName, stored_as: impl Fn(&Ident) -> Ident) -> String {
        let Some(filter) = self.baseline.shape.view.as_ref().and_then(|view| view.filter.as_ref())
        else {
            return table.to_string();
        };
        let flag = &self.plan.dedup.columns.duplicate_flag;
        let is_flag = |word| Ident::parse_path(word).is_ok_and(|path| path.last() == Some(flag));
        let words = text::tokens(filter).into_iter().map(|token| match token.text {
            word if is_flag(word) => stored_as(flag).to_string(),
            word => word.to_owned(),
        });
        format!("{table}\nWHERE {}", words.collect::<Vec<_>>().join(" "))
    }

    pub(super) fn create_bridge(&self, comments: &Comments) -> String {
        let query = self.face_query(Face::Oracle);
        self.view_statement("CREATE", &self.names.bridge, "", &query, comments)
    }

    /// Replacing a view is atomic, and `COPY GRANTS` also keeps future grants off it.
    pub(super) fn replace_view(
        &self,
        name: &ObjectName,
        query: &str,
        comments: &Comments,
    ) -> String {
        self.view_statement("CREATE OR REPLACE", name, "\nCOPY GRANTS", query, comments)
    }

    fn view_statement(
        &self,
        verb: &str,
        name: &ObjectName,
        grants: &str,
        query: &str,
        comments: &Comments,
    ) -> String {
        let is_secure = self.baseline.shape.view.as_ref().is_some_and(|view| view.secure);
        let secure = if is_secure { " SECURE" } else { "" };
        let columns = list(comments.on_columns.iter().map(|(column, comment)| match comment {
            Some(comment) => format!("{column} COMMENT {}", literal(comment)),
            None => column.to_string(),
        }));
        let comment =
            comments.on_the_name.as_ref().map(|it| format!("\nCOMMENT = {}", literal(it)));
        let comment = comment.unwrap_or_default();
        format!("{verb}{secure} VIEW {name} ({columns}){grants}{comment}\nAS\n{query}")
    }
}
