//! How V1's own code ranks rows.

use super::key::RecordKey;
use super::plan::Columns;
use crate::catalog::text::{self, Token};
use crate::catalog::{Column, Job, StoredProcedure, Users};
use crate::plan::{Expression, OrderTerm};
use crate::warehouse::Ident;

/// How deep SQL may lie in strings: `EXECUTE IMMEDIATE` of a block that holds another.
const NESTING: u8 = 2;

/// A `PARTITION BY key ORDER BY terms`.
#[derive(PartialEq)]
pub struct Ranking {
    pub partition: RecordKey,
    pub order: Vec<OrderTerm>,
}

impl Ranking {
    /// The ranking over these columns in a task and the procedures that it calls, if there is only
    /// one.
    pub fn of(job: &Job, users: &Users, columns: &[Column]) -> Option<Self> {
        let is_known = |name| columns.iter().any(|column| column.name == name);
        let mut found = Vec::from_iter(sql_of(job, users).iter().flat_map(|sql| Self::all_in(sql)));
        found.retain(|it| it.partition.columns().iter().chain(it.ranked()).cloned().all(is_known));
        found.dedup();
        found.pop().filter(|_| found.is_empty())
    }

    fn all_in(sql: &str) -> Vec<Self> {
        let tokens = text::tokens(sql);
        let starts = (0..tokens.len()).filter(|index| tokens[*index].is("PARTITION"));
        starts.filter_map(|index| Self::read(sql, &tokens[index..])).collect()
    }

    fn read(code: &str, tokens: &[Token<'_>]) -> Option<Self> {
        let depth = tokens.first()?.depth;
        let clause = &tokens[..tokens.iter().position(|token| token.depth < depth)?];
        let (partition, order) =
            clause.split_at(clause.iter().position(|token| token.is("ORDER"))?);
        let is_comma = |token: &Token<'_>| token.depth == depth && token.is(",");
        let parts = partition.get(2..)?.split(is_comma);
        let parts = parts.map(|part| unqualified(code, part).parse::<Expression>().ok());
        let parts = parts.map(|part| part.filter(|part| !part.columns().is_empty()));
        let order = order.get(2..)?.split(is_comma).map(|term| read_term(code, term));
        let order = order.collect::<Option<_>>()?;
        Some(Self { partition: RecordKey(parts.collect::<Option<_>>()?), order })
    }

    pub fn is_by(&self, RecordKey(key): &RecordKey) -> bool {
        key.len() == self.partition.0.len() && key.iter().all(|it| self.partition.0.contains(it))
    }

    pub fn ranked(&self) -> impl Iterator<Item = &Ident> {
        self.order.iter().flat_map(|term| term.expression.columns())
    }

    pub fn prefers_latest(&self, roles: &Columns, columns: &[Column]) -> bool {
        prefers_latest(&self.order, roles, columns)
    }

    /// Whether `order` starts as V1's does, or both let the latest load win. The place of NULLs is
    /// left aside, since a plan's default differs from Snowflake's.
    pub fn agrees_with(&self, order: &[OrderTerm], roles: &Columns, columns: &[Column]) -> bool {
        let is_same = |(a, b): &(&OrderTerm, &OrderTerm)| {
            a.expression == b.expression && a.descending == b.descending
        };
        let shared = self.order.iter().zip(order).take_while(is_same).count();
        shared == self.order.len()
            || [&self.order[shared..], &order[shared..]]
                .iter()
                .all(|rest| prefers_latest(rest, roles, columns))
    }
}

/// Whether the row that was loaded last wins, as it does by default.
fn prefers_latest(order: &[OrderTerm], roles: &Columns, columns: &[Column]) -> bool {
    let is_of_the_load = |name: &Ident| {
        [&roles.file, &roles.file_row, &roles.ingested_at, &roles.id].contains(&name)
            || columns.iter().any(|column| column.name == *name && column.is_generated_id())
    };
    order.iter().all(|term| term.descending && term.expression.columns().iter().all(is_of_the_load))
}

/// One of V1's terms as a plan must have it: without aliases, and with Snowflake's place for NULLs.
fn read_term(code: &str, tokens: &[Token<'_>]) -> Option<OrderTerm> {
    let mut term: OrderTerm = unqualified(code, tokens).parse().ok()?;
    if !tokens.iter().any(|token| token.is("NULLS")) {
        term.nulls_first = term.descending;
    }
    Some(term)
}

/// The text of `tokens`, without the table or alias before each column.
pub fn unqualified(code: &str, tokens: &[Token<'_>]) -> String {
    let mut sql = text::source(code, tokens).to_owned();
    for (index, token) in tokens.iter().enumerate().rev() {
        let is_in_a_path = index > 0 && tokens[index - 1].is_any(&[":", "."]);
        if let (Ok([_, .., column]), false) =
            (Ident::parse_path(token.text).as_deref(), is_in_a_path)
        {
            let start = token.span.start - tokens[0].span.start;
            sql.replace_range(start..start + token.text.len(), &column.to_string());
        }
    }
    sql
}

/// The code of a task and of the procedures that it calls, and each string in it, which may be SQL.
pub fn sql_of(job: &Job, users: &Users) -> Vec<String> {
    let is_called = |it: &&StoredProcedure| job.procedures.iter().any(|(name, _)| *name == it.name);
    let called = users.procedures.iter().filter(is_called).map(|it| it.body.clone());
    with_their_strings(called.chain([job.task.code.text()]).collect())
}

fn with_their_strings(mut level: Vec<String>) -> Vec<String> {
    let mut all = level.clone();
    for _ in 0..NESTING {
        let tokens = level.iter().flat_map(|code| text::tokens(code));
        level = tokens.filter_map(|token| text::string_value(token.text)).collect();
        all.extend(level.iter().cloned());
    }
    all
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::warehouse::list;

    #[rstest]
    #[case("OVER (partition by t.a, b order by t.v desc)", "A, B: V DESC NULLS FIRST")]
    #[case("'OVER (PARTITION BY A ORDER BY V DESC NULLS LAST)'", "A: V DESC NULLS LAST")]
    #[case("OVER (PARTITION BY A ORDER BY NVL(S.V, S.W))", "A: NVL(V, W) ASC NULLS LAST")]
    #[case("OVER (PARTITION BY T.DOC:a.b::INT ORDER BY V)", "DOC:a.b::INT: V ASC NULLS LAST")]
    #[case("OVER (PARTITION BY A ORDER BY RANDOM())", "")]
    #[case("OVER (PARTITION BY A) -- OVER (PARTITION BY A ORDER BY V)", "")]
    #[case("(PARTITION ORDER) PARTITION BY A ORDER BY", "")]
    fn only_a_ranking_that_a_plan_can_hold_is_read(#[case] code: &str, #[case] expected: &str) {
        let describe = |it: Ranking| format!("{}: {}", it.partition, list(it.order));
        let texts = with_their_strings(vec![code.to_owned()]);
        assert_eq!(list(texts.iter().flat_map(|sql| Ranking::all_in(sql)).map(describe)), expected);
    }
}
