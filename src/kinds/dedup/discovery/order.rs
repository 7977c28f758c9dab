//! The order to draft, so that the plan keeps V1's winners.

use super::profile::warning;
use super::suspect::Suspect;
use crate::kinds::dedup::plan::Columns;
use crate::kinds::dedup::ranking::Ranking;
use crate::plan::OrderTerm;
use crate::survey::Note;
use crate::warehouse::Ident;

/// Empty where the default order seems to do.
pub fn choose_order(
    suspect: &Suspect<'_>,
    roles: &Columns,
    v1: Option<&Ranking>,
    notes: &mut Vec<Note>,
) -> Vec<String> {
    let Columns { file, ingested_at, id, .. } = roles;
    let has_default = [file, ingested_at, id].into_iter().all(|column| suspect.has(column));
    if v1.is_none() {
        let text = "V1's own order was not found; check that the latest load should win";
        notes.push(warning("order_by", text));
    }
    match has_default && v1.is_none_or(|v1| v1.prefers_latest(roles, &suspect.columns)) {
        true => Vec::new(),
        false => order_of_v1(suspect, roles, v1),
    }
}

/// Where its code does not say, V1 is taken to keep the row that was loaded last.
pub fn order_of_v1(suspect: &Suspect<'_>, roles: &Columns, v1: Option<&Ranking>) -> Vec<String> {
    let Columns { ingested_at, id, file, file_row, .. } = roles;
    let descending = |column: &Ident| suspect.has(column).then(|| format!("{column} DESC"));
    let unique = if suspect.has(id) { vec![id] } else { vec![file, file_row] };
    let Some(v1) = v1 else {
        return [ingested_at].into_iter().chain(unique).filter_map(descending).collect();
    };
    let is_new =
        |column: &&Ident| v1.order.iter().all(|it| it.expression.as_column() != Some(column));
    let tie_break = unique.into_iter().filter(is_new).filter_map(descending);
    v1.order.iter().map(OrderTerm::to_string).chain(tie_break).collect()
}
