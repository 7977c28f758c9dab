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
    table: String,
    /// Why, for the journal
    #[arg(long, value_name = "TEXT", value_parser = not_blank)]
    reason: Option<String>,
}

#[derive(clap::Args)]
pub struct RetireArgs {
    table: String,
    /// Do not ask for the table's name
    #[arg(long)]
    yes: bool,
    /// Go on from this copy of the ledger although it is out of date, because the newer one is lost
    #[arg(long)]
    newer_ledger_lost: bool,
}

pub async fn sign_off(globals: &Globals, args: SignOffArgs) -> Result<Exit> {
    let run = Run::start(globals).await?;
    let tables = [run.find(&args.table).await?];
    run.each(&tables, Jobs::ONE, async |controller, _| {
        controller.sign_off(&tables[0], args.reason.as_deref()).await.into()
    })
    .await
}

pub async fn retire(globals: &Globals, args: RetireArgs) -> Result<Exit> {
    let run = Run::start(globals).await?;
    let (tables, confirm) = ([run.find(&args.table).await?], run.confirm(args.yes));
    run.each(&tables, Jobs::ONE, async |controller, _| {
        let retire = async {
            if args.newer_ledger_lost {
                controller.give_up_the_newer_ledger(&tables[0]).await?;
            }
            controller.retire(&tables[0], &confirm).await
        };
        with_final_record(controller, &tables[0], retire.await).await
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
