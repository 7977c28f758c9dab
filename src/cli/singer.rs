//! `singer`: a Singer target, from stdin to the warehouse.

use std::path::PathBuf;

use super::exit::Exit;
use super::globals::Globals;
use super::pipelinewise::connect;
use super::terminal::{Terminal, tell};
use crate::error::{Error, Result};
use crate::singer::{Config, Target};
use crate::warehouse::snowflake::TargetConfig;

#[derive(clap::Args)]
pub struct Args {
    /// PipelineWise's config.json for its Snowflake target; --sandbox or --connection replaces its login
    #[arg(short, long, value_name = "FILE")]
    config: PathBuf,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Exit> {
    if globals.json {
        return Err(Error::usage("stdout is for the tap's states").with_hint("leave --json out"));
    }
    let file = TargetConfig::read(&args.config).map_err(|error| Error::usage(error.to_string()))?;
    let config = Config::new(&args.config.to_string_lossy(), file.keys().clone())?;
    let client = connect(globals, Some(&file), &Terminal::new()).await?;
    if let Some(role) = &config.role {
        client.act_as(role).await?;
    }
    if let Some(warehouse) = &config.warehouse {
        client.use_warehouse(warehouse).await?;
    }
    Target::new(&client, &config, &mut std::io::stdout(), &tell).load(std::io::stdin()).await?;
    Ok(Exit::Done)
}
