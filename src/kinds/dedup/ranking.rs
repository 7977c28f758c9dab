//! How V1's own code ranks rows.

use super::plan::Columns;
use crate::catalog::text::{self, Token};
use crate::catalog::{Column, Job, Users};
use crate::plan::OrderTerm;
use crate::warehouse::Ident;

/// How deep SQL may lie in strings: `EXECUTE IMMEDIATE` of a block that holds another.
const NESTING: u8 = 2;

/// A `PARTITION BY columns ORDER BY terms`.
#[derive(PartialEq)]
pub struct Ranking {
    pub partition: Vec<Ident>,
    pub order: Vec<OrderTerm>,
}

impl Ranking {
    /// The ranking over these columns in a task and the procedures that it calls, if there is only
    /// one.
    pub fn of(job: &Job, users: &Users, columns: &[Column]) -> Option<Self> {
        let is_known = |name| columns.iter().any(|column| column.name == name);
        let called = users
            .procedures
            .iter()
            .filter(|procedure| job.procedures.iter().any(|(name, _)| *name == procedure.name));
        let texts = called.map(|procedure| &procedure.body).chain([&job.task.code]);
        let mut found = Vec::from_iter(texts.flat_map(|code| Self::all_in(code, NESTING)));
        found.retain(|it| it.partition.iter().chain(it.ranked()).cloned().all(is_known));
        found.dedup();
        found.pop().filter(|_| found.is_empty())
    }

    fn all_in(code: &str, nesting: u8) -> Vec<Self> {
        let tokens = text::tokens(code);
        let mut found = Vec::new();
        for (index, token) in tokens.iter().enumerate() {
            if token.is("PARTITION") {
                found.extend(Self::read(code, &tokens[index..]));
            } else if let Some(inner) = text::string_value(token.text).filter(|_| nesting > 0) {
                found.extend(Self::all_in(&inner, nesting - 1));
            }
        }
        found
    }

    fn read(code: &str, tokens: &[Token<'_>]) -> Option<Self> {
        let depth = tokens.first()?.depth;
        let clause = &tokens[..tokens.iter().position(|token| token.depth < depth)?];
        let (partition, order) =
            clause.split_at(clause.iter().position(|token| token.is("ORDER"))?);
        let is_comma = |token: &Token<'_>| token.depth == depth && token.is(",");
        let partition = partition.get(2..)?.split(is_comma).map(|item| match item {
            [column] => Ident::parse_path(column.text).ok()?.pop(),
            _ => None,
        });
        let order = order.get(2..)?.split(is_comma).map(|term| read_term(code, term));
        let order = order.collect::<Option<_>>()?;
        Some(Self { partition: partition.collect::<Option<_>>()?, order })
    }

    pub fn is_by(&self, key: &[Ident]) -> bool {
        key.len() == self.partition.len() && key.iter().all(|name| self.partition.contains(name))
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
    let mut sql = text::source(code, tokens).to_owned();
    for token in tokens {
        if let Ok([_, .., column]) = Ident::parse_path(token.text).as_deref() {
            sql = sql.replacen(token.text, &column.to_string(), 1);
        }
    }
    let mut term: OrderTerm = sql.parse().ok()?;
    if !tokens.iter().any(|token| token.is("NULLS")) {
        term.nulls_first = term.descending;
    }
    Some(term)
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
    #[case("OVER (PARTITION BY UPPER(A) ORDER BY V)", "")]
    #[case("OVER (PARTITION BY A ORDER BY RANDOM())", "")]
    #[case("OVER (PARTITION BY A) -- OVER (PARTITION BY A ORDER BY V)", "")]
    #[case("(PARTITION ORDER) PARTITION BY A ORDER BY", "")]
    fn only_a_ranking_that_a_plan_can_hold_is_read(#[case] code: &str, #[case] expected: &str) {
        let describe = |it: Ranking| format!("{}: {}", list(it.partition), list(it.order));
        assert_eq!(list(Ranking::all_in(code, NESTING).into_iter().map(describe)), expected);
    }
}
