//! Edits of other people's SQL that leave all else in it as it was.

use super::text::{Token, options_and_body, string_value, tokens};
use crate::warehouse::{Ident, ObjectName, literal};

pub const BOUNDARY: &str = "DYNAMIC_TABLE_REFRESH_BOUNDARY";
const BEFORE_A_TABLE: [&str; 8] =
    ["FROM", "JOIN", "INTO", "UPDATE", "USING", "TABLE", "TRUNCATE", "EXISTS"];

/// `code` with the table `from` replaced by its sibling `to`, in its strings too. Bare names are in
/// the schema of `home`.
pub fn retarget(code: &str, home: &ObjectName, from: &ObjectName, to: &Ident) -> String {
    let tokens = tokens(code);
    let is_the_table = |text: &str| home.resolve(text).is_ok_and(|name| name == *from);
    let is_its_own_alias = tokens.windows(2).any(|pair| {
        (pair[0].is("AS") || is_the_table(pair[0].text)) && is_named(&pair[1], &from.name)
    });
    let replacement = |before: Option<&Token<'_>>, token: &Token<'_>| {
        if let Some((quote, inner)) = quoted_code(token.text) {
            return Some(format!("{quote}{}{quote}", retarget(inner, home, from, to)));
        }
        let mut path = Ident::parse_path(token.text).ok()?;
        let place = match before.is_some_and(|it| it.is_any(&BEFORE_A_TABLE)) {
            true if is_the_table(token.text) => path.len() - 1,
            // A column with the table's name before it.
            _ => path.len().checked_sub(2).filter(|place| {
                let is_bare = *place == 0 && path[0] == from.name;
                !is_its_own_alias && (is_bare || is_the_table(&dotted(&path[..=*place])))
            })?,
        };
        path[place] = to.clone();
        Some(dotted(&path))
    };
    let mut result = code.to_owned();
    for (index, token) in tokens.iter().enumerate().rev() {
        if let Some(text) = replacement(tokens[..index].last(), token) {
            result.replace_range(token.span.clone(), &text);
        }
    }
    result
}

/// The quote and the contents of a string, in SQL or in the language of a procedure.
fn quoted_code(token: &str) -> Option<(&'static str, &str)> {
    ["$$", "'", "\""].into_iter().find_map(|quote| {
        let inner = token.strip_prefix(quote)?.strip_suffix(quote)?;
        inner.contains(char::is_whitespace).then_some((quote, inner))
    })
}

fn dotted(path: &[Ident]) -> String {
    Vec::from_iter(path.iter().map(Ident::to_string)).join(".")
}

fn is_named(token: &Token<'_>, name: &Ident) -> bool {
    token.text.parse().as_ref() == Ok(name)
}

/// `query` with a refresh boundary around each of `sources` that it selects from.
pub fn behind_a_boundary(query: &str, home: &ObjectName, sources: &[ObjectName]) -> String {
    let (tokens, mut result) = (tokens(query), query.to_owned());
    for (index, token) in tokens.iter().enumerate().rev() {
        let source = home.resolve(token.text).ok().filter(|name| sources.contains(name));
        let Some(source) = source.filter(|_| starts_a_table(&tokens[..index], token.depth)) else {
            continue;
        };
        // Columns may go by the name, which the boundary's result need not keep.
        let qualifies = |it: &Token<'_>| {
            Ident::parse_path(it.text).is_ok_and(|path| path.len() == 2 && path[0] == source.name)
        };
        let has_an_alias =
            tokens.get(index + 1).is_some_and(|it| it.is("AS") || is_named(it, &source.name));
        let mut wrapped = format!("{BOUNDARY}({})", token.text);
        if !has_an_alias && tokens.iter().any(qualifies) {
            wrapped += &format!(" AS {}", source.name);
        }
        result.replace_range(token.span.clone(), &wrapped);
    }
    result
}

/// Whether the token after these, at this depth, is a table in a `FROM` clause.
fn starts_a_table(before: &[Token<'_>], depth: usize) -> bool {
    let level = before.iter().rev().take_while(|token| token.depth >= depth);
    let mut clauses =
        level.filter(|token| token.depth == depth && token.is_any(&["SELECT", "FROM", "BY"]));
    before.last().is_some_and(|last| {
        last.is("FROM")
            || last.is("JOIN")
            || last.is(",") && clauses.next().is_some_and(|clause| clause.is("FROM"))
    })
}

/// From a dynamic table's DDL, the statement that changes its query and refresh mode in place.
pub fn redefinition(ddl: &str, query: &str, refresh_mode: Option<&str>) -> Option<String> {
    let (_, old_query) = options_and_body(ddl, "TABLE")?;
    let mut head = ddl[..ddl.rfind(old_query)?].to_owned();
    let words = tokens(ddl);
    let mode = words.windows(3).find(|it| it[0].is("REFRESH_MODE") && it[2].span.end <= head.len());
    if let Some((mode, wanted)) = mode.zip(refresh_mode) {
        head.replace_range(mode[2].span.clone(), wanted);
    }
    let verb = words.get(2).filter(|word| word.is("REPLACE"))?;
    Some(format!("CREATE OR ALTER{}{query}", &head[verb.span.end..]))
}

/// From a procedure's DDL, the statement that replaces it with one that has this `body`.
pub fn replacement_of_a_procedure(ddl: &str, body: &str) -> Option<String> {
    let tokens = tokens(ddl);
    let returns = tokens.iter().find(|token| token.depth == 0 && token.is("RETURNS"))?.span.start;
    let old = tokens.iter().rfind(|token| !token.is(";"))?;
    let heading = string_value(old.text).and(ddl.get(returns..old.span.start))?;
    Some(format!("{}COPY GRANTS {heading}{}", &ddl[..returns], literal(body)))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn table() -> ObjectName {
        "D.S.T".parse().unwrap()
    }

    #[rstest]
    #[case("delete from d.s.t where t > 'T'", "delete from D.S.T_RAW where t > 'T'")]
    #[case("UPDATE T SET A = T.B WHERE S.T.C", "UPDATE T_RAW SET A = T_RAW.B WHERE S.T_RAW.C")]
    #[case("DELETE FROM S.T AS T WHERE T.A", "DELETE FROM S.T_RAW AS T WHERE T.A")]
    #[case("DELETE FROM D.X.T USING T2", "DELETE FROM D.X.T USING T2")]
    #[case(
        "run(\"TRUNCATE TABLE T\"); log('D.S.T')",
        "run(\"TRUNCATE TABLE T_RAW\"); log('D.S.T')"
    )]
    #[case(
        "$$ EXECUTE IMMEDIATE 'DELETE FROM T' $$",
        "$$ EXECUTE IMMEDIATE 'DELETE FROM T_RAW' $$"
    )]
    fn only_the_table_is_retargeted(#[case] code: &str, #[case] expected: &str) {
        assert_eq!(retarget(code, &table(), &table(), &Ident::exact("T_RAW")), expected);
    }

    #[rstest]
    #[case("SELECT A, T FROM T ORDER BY A, T", "SELECT A, T FROM B(T) ORDER BY A, T")]
    #[case("SELECT T.A FROM U, s.t", "SELECT T.A FROM U, B(s.t) AS T")]
    #[case("SELECT X.A FROM U JOIN D.S.T X ON 1", "SELECT X.A FROM U JOIN B(D.S.T) X ON 1")]
    #[case("SELECT A FROM B(T)", "SELECT A FROM B(T)")]
    fn only_a_source_gets_a_boundary(#[case] query: &str, #[case] expected: &str) {
        let [query, expected] =
            [query, expected].map(|it| it.replace("B(", &format!("{BOUNDARY}(")));
        assert_eq!(behind_a_boundary(&query, &table(), &[table()]), expected);
    }
}
