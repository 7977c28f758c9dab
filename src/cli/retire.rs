//! `sign-off` and `retire`.

use serde_json::json;

use super::exit::Exit;
use super::globals::{Globals, not_blank};
use super::report::Ending;
use super::run::{Jobs, Run};
use crate::controller::Controller;
use crate::error::Result;
use crate::journal::Phase;
use crate::record;
use crate::warehouse::ObjectName;

#[derive(clap::Args)]
pub struct SignOffArgs {
    #[arg(value_name = "TABLE", required = true)]
    tables: Vec<String>,
    /// Why, for the journal
    #[arg(long, value_name = "TEXT", value_parser = not_blank)]
    reason: Option<String>,
    #[command(flatten)]
    jobs: Jobs,
}

#[derive(clap::Args)]
pub struct RetireArgs {
    #[arg(value_name = "TABLE", required = true)]
    tables: Vec<String>,
    /// Do not ask for the table's name
    #[arg(long)]
    yes: bool,
    /// Go on from this copy of the ledger although it is out of date, because the newer one is lost
    #[arg(long)]
    newer_ledger_lost: bool,
    #[command(flatten)]
    jobs: Jobs,
}

pub async fn sign_off(globals: &Globals, args: SignOffArgs) -> Result<Exit> {
    let run = Run::start(globals).await?;
    let tables = run.find_all(&args.tables).await?;
    run.each(&tables, args.jobs, async |controller, index| {
        controller.sign_off(&tables[index], args.reason.as_deref()).await.into()
    })
    .await
}

pub async fn retire(globals: &Globals, args: RetireArgs) -> Result<Exit> {
    const WHAT: &str = "This drops what the tables above keep for a rollback, for good.";
    let run = Run::start(globals).await?;
    let tables = run.find_all(&args.tables).await?;
    let confirm = run.confirm(args.yes || run.confirm_together(&tables, args.jobs, WHAT)?);
    run.each(&tables, args.jobs, async |controller, index| {
        let table = &tables[index];
        let retire = async {
            if args.newer_ledger_lost {
                controller.give_up_the_newer_ledger(table).await?;
            }
            controller.retire(table, &confirm).await
        };
        with_final_record(controller, table, retire.await).await
    })
    .await
}

/// Writes the record of a migration that a command has left retired.
pub async fn with_final_record(
    controller: &Controller,
    table: &ObjectName,
    result: Result<()>,
) -> Ending {
    let write = async {
        result?;
        let latest = controller.ledger.migration(table).await?;
        let retired = latest.filter(|it| it.standing.state == Phase::Retired.name());
        let Some(migration) = retired else { return Ok(Ending::default()) };
        let paths = record::write_final(&controller.ledger, &migration).await?;
        let paths: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
        Ok(Ending {
            lines: paths.iter().map(|path| format!("  the record is in {path}")).collect(),
            fields: [("records".to_owned(), json!(paths))].into_iter().collect(),
            ..Ending::default()
        })
    };
    write.await.unwrap_or_else(|error| Err(error).into())
}
