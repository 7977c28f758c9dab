//! Everything that describes the catalogue: `SHOW`, `DESCRIBE`, `INFORMATION_SCHEMA` and the
//! context and system functions.

mod account_usage;
mod columns;
mod copy_history;
mod ddl;
mod functions;
mod governance;
mod grants;
mod history;
mod iceberg;
mod information;
mod objects;
mod parameters;
mod report;

pub use self::account_usage::account_usage;
pub use self::columns::describe;
pub use self::functions::function;
pub use self::history::{operator_stats, table_function};
pub use self::information::{information_schema, information_view};
pub use self::report::Report;
use super::catalog::{KeyKind, Kind};
use super::query::{Answer, Column, Value};
use super::refusal::Result;
use super::scope::Scope;
use super::syntax::ast::Show;
use crate::warehouse::Ident;

pub fn show(scope: &Scope, show: &Show) -> Result<Answer> {
    match show {
        Show::Objects { kind, like, within } => {
            objects::show(scope, *kind, like.as_deref(), within.as_ref())
        }
        Show::GrantsOn(target) => Ok(grants::on(scope.catalog, scope.find_any(target)?)),
        Show::GrantsTo(grantee) => Ok(grants::to(scope.catalog, scope.find_unchecked(grantee)?)),
        Show::GrantsOf(role) => Ok(grants::of(scope.catalog, scope.find_unchecked(role)?)),
        Show::FutureGrants(container) => Ok(grants::future(scope.catalog, scope.find(container)?)),
        Show::Keys { kind, table } => {
            let table = scope.find_any(&table.of(Kind::Table))?;
            Ok(match kind {
                KeyKind::Foreign => columns::exported_keys(scope, table),
                _ => columns::keys(scope.catalog, table, *kind),
            })
        }
        Show::Parameters { like, of } => {
            Ok(parameters::show(scope.catalog, scope.find(of)?, like.as_deref()))
        }
    }
}

pub fn single(name: &str, Value { data_type, text }: Value) -> Answer {
    let columns = vec![Column { name: Ident::exact(name), data_type }];
    Answer { columns, rows: vec![vec![text]], scans: Vec::new() }
}

pub fn status(text: impl Into<String>) -> Answer {
    single("status", Value::varchar(text))
}

pub fn done() -> Answer {
    status("Statement executed successfully.")
}
