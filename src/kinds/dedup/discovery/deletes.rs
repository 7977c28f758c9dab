//! What V1's code does besides ranking: the conditions on a row's values by which it hides rows.

use crate::catalog::Column;
use crate::catalog::text::{self, Token};
use crate::kinds::dedup::plan::Columns;
use crate::kinds::dedup::ranking::unqualified;
use crate::plan::Expression;
use crate::warehouse::Ident;

const OPENERS: [&str; 8] = ["WHERE", "AND", "OR", "WHEN", "ON", "QUALIFY", "(", "="];
const CLOSERS: [&str; 14] = [
    "AND", "OR", "THEN", "AS", ",", ";", "FROM", "WHERE", "QUALIFY", "GROUP", "ORDER", "WHEN",
    "END", "UNION",
];
const COMPARISONS: [&str; 11] =
    ["=", "!=", "<>", "<", ">", "<=", ">=", "IN", "IS", "LIKE", "ILIKE"];

#[derive(Default)]
pub struct ValueTests {
    /// Those that hide a row just as losing does.
    deletes: Vec<Expression>,
    /// Those whose effect is not known.
    pub others: Vec<Expression>,
}

impl ValueTests {
    /// `texts` are V1's SQL.
    pub fn in_code(texts: &[String], columns: &[Column], roles: &Columns) -> Self {
        let mut found = Self::default();
        for sql in texts {
            let tokens = text::tokens(sql);
            for statement in tokens.split(|token| token.is(";")) {
                found.read(Statement { sql, tokens: statement, columns, roles });
            }
        }
        found
    }

    pub fn deleted_when(&self) -> Option<String> {
        let tests = Vec::from_iter(self.deletes.iter().map(Expression::to_string));
        (!tests.is_empty()).then(|| tests.join(" OR "))
    }

    fn read(&mut self, statement: Statement<'_>) {
        let (mut at, mut last_delete_ended) = (1, None);
        while let Some(before) = statement.tokens.get(at - 1) {
            if before.is("OVER") {
                at += 2 + statement.tokens[at..].iter().skip(1).take_while(inside(before)).count();
                continue;
            }
            let Some((test, end)) = statement.test_at(at) else {
                at += 1;
                continue;
            };
            let continues = before.is("OR") && last_delete_ended == Some(at - 1);
            let hides = statement.hides(at, end, continues);
            last_delete_ended = hides.then_some(end);
            let kept = if hides { &mut self.deletes } else { &mut self.others };
            kept.extend((!kept.contains(&test)).then_some(test));
            at = end + 1;
        }
    }
}

fn inside(outer: &Token<'_>) -> impl Fn(&&Token<'_>) -> bool + use<> {
    let depth = outer.depth;
    move |token| token.depth > depth
}

struct Statement<'a> {
    sql: &'a str,
    tokens: &'a [Token<'a>],
    columns: &'a [Column],
    roles: &'a Columns,
}

impl Statement<'_> {
    /// The test of a row's own values that starts at this token, and where it ends.
    fn test_at(&self, start: usize) -> Option<(Expression, usize)> {
        let (before, first) = (&self.tokens[start - 1], self.tokens.get(start)?);
        let belongs = |token: &&Token<'_>| {
            token.depth > first.depth || token.depth == first.depth && !token.is_any(&CLOSERS)
        };
        let length = self.tokens[start..].iter().take_while(belongs).count();
        let tokens = &self.tokens[start..start + length];
        let test: Expression = before
            .is_any(&OPENERS)
            .then(|| unqualified(self.sql, tokens).parse().ok())
            .flatten()?;
        let find = |name: &Ident| self.columns.iter().find(|column| column.name == *name);
        let used: Vec<_> = test.columns().iter().map(find).collect::<Option<_>>()?;
        let compares = tokens.iter().any(|it| it.depth == first.depth && it.is_any(&COMPARISONS));
        let is_a_test = match compares {
            true => tokens.iter().any(is_a_constant),
            false => !before.is_any(&["(", "="]) && used.iter().all(|it| it.data_type == "BOOLEAN"),
        };
        let Columns { id, ingested_at, duplicate_flag, finished_at, .. } = self.roles;
        let is_data =
            |it: &&Column| ![id, ingested_at, duplicate_flag, finished_at].contains(&&it.name);
        (is_a_test && used.iter().any(is_data)).then_some((test, start + length))
    }

    /// Whether the test between these tokens is enough to hide a row. `continues` is for one that
    /// is joined by `OR` to another that is.
    fn hides(&self, start: usize, end: usize, continues: bool) -> bool {
        let words = |tokens: &[Token<'_>]| {
            let words = tokens.iter().filter(|token| !token.is_any(&["(", ")"]));
            Vec::from_iter(words.map(|token| token.text.to_uppercase())).join(" ")
        };
        let (before, after) = (words(&self.tokens[..start]), words(&self.tokens[end..]));
        let sets_the_flag = format!("{} = TRUE WHERE", self.roles.duplicate_flag).to_uppercase();
        let is_a_whole_delete = before
            .rsplit_once("DELETE FROM ")
            .is_some_and(|(_, rest)| rest.ends_with(" WHERE") && rest.split(' ').count() <= 3);
        let follows_the_rank =
            ["> 1 OR", "<> 1 OR", "!= 1 OR"].iter().any(|it| before.ends_with(it));
        let is_a_branch = before.ends_with("WHEN")
            && after.starts_with("THEN TRUE")
            && format!("{before} {after}").contains("> 1 THEN TRUE");
        let stands_alone =
            after.is_empty() && (is_a_whole_delete || before.ends_with(&sets_the_flag));
        !after.starts_with("AND") && (continues || follows_the_rank || is_a_branch || stands_alone)
    }
}

fn is_a_constant(token: &Token<'_>) -> bool {
    token.text.starts_with(|c: char| c == '\'' || c.is_ascii_digit())
        || token.is_any(&["TRUE", "FALSE", "NULL"])
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::warehouse::{Ident, list};

    const RANK: &str = "ROW_NUMBER() OVER (PARTITION BY K ORDER BY IFF(OP = 'u', 0, 1), _ID DESC)";

    #[rstest]
    #[case("UPDATE T SET F = R.L FROM (SELECT RANK > 1 AS L FROM T) R WHERE T.K = R.K", "", "")]
    #[case("SELECT RANK > 1 OR OP = 'd' AS L FROM T", "OP = 'd'", "")]
    #[case("SELECT (RANK > 1) OR t.op IN ('d', 'x') OR GONE AS L", "OP IN ('d', 'x') OR GONE", "")]
    #[case("UPDATE T SET F = (R.N > 1 OR R.DOC:a.op::STRING = 'd')", "DOC:a.op::STRING = 'd'", "")]
    #[case(
        "SELECT CASE WHEN N > 1 THEN TRUE WHEN UPPER(OP) = 'D' THEN TRUE END",
        "UPPER(OP) = 'D'",
        ""
    )]
    #[case("SELECT 1; DELETE FROM D.S.T WHERE OP = 'd'; SELECT 2", "OP = 'd'", "")]
    #[case("UPDATE T SET _IS_DUPLICATE = TRUE WHERE GONE", "GONE", "")]
    #[case("SELECT RANK > 1 AS L FROM T WHERE OP <> 'test'", "", "OP <> 'test'")]
    #[case("SELECT RANK > 1 OR OP = 'd' AND K > 5 AS L", "", "OP = 'd', K > 5")]
    #[case("UPDATE T SET F = 1 WHERE _IS_DUPLICATE IS NULL AND METADATA$ACTION = 'INSERT'", "", "")]
    fn a_test_is_a_delete_only_where_it_hides_a_row_as_losing_does(
        #[case] sql: &str,
        #[case] deleted_when: &str,
        #[case] others: &str,
    ) {
        let column = |(name, data_type): (&str, &str)| Column {
            name: Ident::exact(name),
            data_type: data_type.to_owned(),
            nullable: true,
            default: None,
            comment: None,
            policy: None,
        };
        let columns = [
            ("K", "NUMBER"),
            ("OP", "VARCHAR"),
            ("GONE", "BOOLEAN"),
            ("DOC", "VARIANT"),
            ("_IS_DUPLICATE", "BOOLEAN"),
        ];
        let code = [sql.replace("RANK", RANK)];
        let found = ValueTests::in_code(&code, &columns.map(column), &Columns::default());
        assert_eq!(found.deleted_when().unwrap_or_default(), deleted_when);
        assert_eq!(list(&found.others), others);
    }
}
