//! The case where an earlier change already put a view over `X_RAW`.

use super::{Names, Survey};
use crate::catalog::{self, Column, ExistingView, Kind, Scope, text};
use crate::error::{Error, Result};
use crate::kinds::dedup::names_of;
use crate::warehouse::{Ident, ObjectName};

impl Survey<'_> {
    pub async fn existing_view(&mut self, raw_columns: &[Column]) -> Result<ExistingView> {
        let (client, name) = (self.client, &self.plan.table);
        let unreadable = || {
            Error::refused(format!(
                "the definition of the view {name} is hidden from all of your roles"
            ))
        };
        let view =
            catalog::views(client, Scope::Named(name)).await?.pop().ok_or_else(unreadable)?;
        let (_, query) = text::options_and_body(&view.text, "VIEW").ok_or_else(unreadable)?;
        let columns = catalog::columns(client, Kind::View, name).await?;

        let flag = &self.plan.dedup.columns.duplicate_flag;
        let plain = plain_view(query, &Names::of(self.plan).raw, &names_of(&columns), flag);
        let stored = |column: &Column| {
            raw_columns
                .iter()
                .any(|raw| raw.name == column.name && raw.data_type == column.data_type)
        };
        if view.materialized || plain.is_none() || !columns.iter().all(stored) {
            let raw = &Names::of(self.plan).raw.name;
            self.refuse(
                "table",
                format!(
                    "the view {name} does more than pick columns of {raw} and filter on {flag}, \
                     and replacing it would lose that"
                ),
            );
        }
        Ok(ExistingView {
            ddl: catalog::ddl(client, "VIEW", name).await?,
            query: query.to_owned(),
            filter: plain.and_then(|plain| plain.filter),
            secure: view.secure,
            comment: catalog::objects(client, Scope::Named(name))
                .await?
                .pop()
                .and_then(|view| view.comment),
            grants: self.grants_on(Kind::View, name).await?,
            columns,
        })
    }
}

struct PlainView {
    filter: Option<String>,
}

/// Recognises `SELECT columns FROM raw [alias] [WHERE condition on the flag alone]`.
fn plain_view(query: &str, raw: &ObjectName, shown: &[Ident], flag: &Ident) -> Option<PlainView> {
    let tokens = text::tokens(query);
    let column = |token: &text::Token<'_>| Ident::parse_path(token.text).ok()?.pop();
    let (select, from) = tokens.split_at(tokens.iter().position(|token| token.is("FROM"))?);
    let select = select.split_first().filter(|(first, _)| first.is("SELECT"))?.1;
    let picks_columns = match select.iter().position(|token| token.is("*")) {
        // `*` or `alias.*`, perhaps with `EXCLUDE (...)`.
        Some(star) => {
            (star == 0 || star == 2 && select[1].is("."))
                && select.get(star + 1).is_none_or(|token| token.is("EXCLUDE"))
                && !select.iter().any(|token| token.is("REPLACE") || token.is("RENAME"))
        }
        None => select
            .split(|token| token.is(","))
            .map(|item| column(item.first().filter(|_| item.len() == 1)?))
            .eq(shown.iter().cloned().map(Some)),
    };
    let (source, filter) =
        from.split_at(from.iter().position(|token| token.is("WHERE")).unwrap_or(from.len()));
    let reads_raw = match source {
        [_, table] | [_, table, _] => raw.resolve(table.text).is_ok_and(|table| table == *raw),
        [_, table, keyword, _] => {
            keyword.is("AS") && raw.resolve(table.text).is_ok_and(|table| table == *raw)
        }
        _ => false,
    };
    let filter = filter.get(1..).unwrap_or_default();
    let about_the_flag = |token: &text::Token<'_>| {
        let words = [
            "NOT", "IS", "NULL", "TRUE", "FALSE", "OR", "DISTINCT", "FROM", "COALESCE", "NVL",
            "IFNULL", "=", "!=", "<>", "(", ")", ",",
        ];
        column(token).as_ref() == Some(flag) || token.is_any(&words)
    };
    (picks_columns && reads_raw && filter.iter().all(about_the_flag)).then(|| PlainView {
        filter: (!filter.is_empty()).then(|| text::source(query, filter).to_owned()),
    })
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("SELECT * FROM t_raw", Some(None))]
    #[case("select r.* exclude (c) from d.s.t_raw as r", Some(None))]
    #[case(
        "SELECT a, r.b FROM t_raw r WHERE NOT COALESCE(r.dup, FALSE)",
        Some(Some("NOT COALESCE(r.dup, FALSE)"))
    )]
    #[case("SELECT b, a FROM t_raw", None)]
    #[case("SELECT a, UPPER(b) AS b FROM t_raw", None)]
    #[case("SELECT a * 2 AS a, b FROM t_raw", None)]
    #[case("SELECT a, b FROM t_raw WHERE b = 'EU'", None)]
    #[case("SELECT a, b FROM t_raw JOIN other USING (a)", None)]
    #[case("SELECT a, b FROM other", None)]
    fn only_a_plain_view_may_be_replaced(
        #[case] query: &str,
        #[case] filter: Option<Option<&str>>,
    ) {
        let shown = ["A", "B"].map(Ident::exact);
        let plain = plain_view(query, &"d.s.t_raw".parse().unwrap(), &shown, &Ident::exact("DUP"));
        assert_eq!(plain.as_ref().map(|plain| plain.filter.as_deref()), filter);
    }
}
