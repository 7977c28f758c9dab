//! `copy-native-to-iceberg`: an `iceberg` plan from PipelineWise's flags.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::json;

use super::exit::Exit;
use super::globals::Globals;
use super::run::{Jobs, Run};
use super::terminal::{Terminal, tell};
use crate::catalog::{self, Kind, Scope};
use crate::contract::PlanFile;
use crate::controller::{ApplyOptions, Controller};
use crate::error::{Error, Result};
use crate::kinds;
use crate::kinds::iceberg::plan::Eventual;
use crate::warehouse::snowflake::{Environment, TargetConfig};
use crate::warehouse::{Client, Ident, ObjectName};

#[derive(clap::Args)]
pub struct Args {
    /// PipelineWise's config.json for its Snowflake target; or pass --sandbox or --connection
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The native table
    #[arg(short = 't', long, value_name = "DB.SCHEMA.TABLE")]
    fqtn: ObjectName,
    /// Which of the two tables has the name in the end
    #[arg(short, long, ignore_case = true, default_value = "NATIVE")]
    eventual: Eventual,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Exit> {
    let config = args.config.as_deref().map(TargetConfig::read).transpose().map_err(usage)?;
    let terminal = Terminal::new();
    let client = connect(globals, config.as_ref(), &terminal).await?;
    let file = plan(&client, config.as_ref(), &args).await?;
    let run =
        Run { globals, controller: globals.controller_with(client, &terminal).await?, terminal };
    run.each(std::slice::from_ref(&args.fqtn), Jobs::ONE, async |controller, _| {
        convert(controller, &file).await.into()
    })
    .await
}

fn usage(error: impl ToString) -> Error {
    Error::usage(error.to_string())
}

pub async fn connect(
    globals: &Globals,
    config: Option<&TargetConfig>,
    terminal: &Arc<Terminal>,
) -> Result<Client> {
    if globals.sandbox.is_some() || globals.connection.is_some() {
        return globals.client(terminal).await;
    }
    let config = config.ok_or_else(|| usage("pass -c FILE, --connection NAME or --sandbox DIR"))?;
    let connection = config.connection(Environment::of_this_process()).map_err(usage)?;
    Ok(Client::connect(globals.sessions.reporting_to(terminal).start(connection)?).await?)
}

/// Like the original, it runs as the connection's role and accepts every documented loss.
async fn plan(client: &Client, config: Option<&TargetConfig>, args: &Args) -> Result<PlanFile> {
    let named =
        |key| config.and_then(|it| it.get(key)).map(str::parse::<Ident>).transpose().map_err(usage);
    let warehouse = match named("warehouse")? {
        Some(warehouse) => warehouse,
        None => client
            .current_warehouse()
            .await?
            .ok_or_else(|| usage("the connection has no warehouse; give it one"))?,
    };
    let plan = json!({
        "version": 1,
        "kind": "iceberg",
        "table": args.fqtn,
        "owner": named("role")?.unwrap_or_else(|| client.role()).to_string(),
        "warehouse": warehouse.to_string(),
        "operator": "copy-native-to-iceberg",
        "window": "any",
        "eventual": args.eventual,
        "observe": "0 seconds",
        "accept_loss": "all",
    });
    Ok(kinds::all()
        .parse_plan("the plan from these flags", &serde_yaml::to_string(&plan).map_err(usage)?)?)
}

async fn convert(controller: &Controller, file: &PlanFile) -> Result<()> {
    let table = &file.plan.table;
    let latest = controller.ledger.migration(table).await?;
    let holder = async || catalog::objects(&controller.client, Scope::Named(table)).await;
    // What an earlier plan has done or half done stands, in whichever mode it is asked for now.
    if latest.is_some() && holder().await?.is_empty() {
        controller.resume(table).await?;
    }
    let latest = controller.ledger.migration(table).await?;
    if latest.is_some_and(|it| it.standing.is_at_rest())
        && holder().await?.iter().any(|object| object.kind == Kind::IcebergTable)
    {
        tell(format!("{table} is already an Iceberg table"));
        return Ok(());
    }
    controller
        .apply(file, ApplyOptions { again: true, ..ApplyOptions::default() }, &|_, _| Ok(()))
        .await
}
