//! The commands. Each one's arguments are beside its code.

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use super::globals::Globals;
use super::{
    demo, diff, discover, editors, files, insert, journal, ledger, migrate, observe, pipelinewise,
    plan, rehearse, retire, review, sandbox, singer, status,
};

const EXIT_CODES: &str = "Exit codes: 0 done; 1 error; 2 bad usage or plan; 3 a precondition, check or gate said no, or rows were rejected; \
                          4 state not identifiable; 5 another run holds the table.";

/// Moves live Snowflake tables onto a new mechanism without losing a row or a reader.
#[derive(Parser)]
#[command(version, after_help = EXIT_CODES)]
pub struct Cli {
    #[command(flatten)]
    pub globals: Globals,
    #[command(subcommand)]
    pub command: Command,
}

impl Cli {
    pub fn read() -> Result<Self, clap::Error> {
        let matches = Self::command().try_get_matches()?;
        let mut cli = Self::from_arg_matches(&matches)?;
        let words = std::env::args_os().filter_map(|word| word.into_string().ok());
        let flags = words.filter(|word| word.starts_with("--"));
        cli.globals.typed = matches.subcommand_name().map(str::to_owned).into_iter().collect();
        cli.globals.typed.extend(flags);
        Ok(cli)
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Build a V1 table in a sandbox and migrate it while files keep arriving; then convert one to Iceberg
    Demo(demo::Args),
    /// Find a schema's V1 tables and draft their plans, changing nothing in the warehouse
    Discover(discover::Args),
    /// Check a plan's preconditions, compare a migrated table with it, and show its SQL
    Plan(plan::Args),
    /// Run a plan on a local copy of its table, with a crash at every change
    Rehearse(rehearse::Args),
    /// Migrate tables up to `observe`, or continue their migrations
    Apply(migrate::ApplyArgs),
    /// Continue from the plan stored in the ledger, in the direction it was going
    Resume(migrate::ResumeArgs),
    /// Show where each migration stands and what to run next, from the ledger alone
    Status(status::Args),
    /// Run the checks of the phase that the migration is in
    Validate(review::ValidateArgs),
    /// Record a decision to go on although a check failed
    Waive(review::WaiveArgs),
    /// List the files that have stopped a run, or say to load or skip them
    Files(files::Args),
    /// Take and journal one health sample; exits 3 if it is unhealthy
    Observe(observe::Args),
    /// Approve a healthy migration for retirement, once its window is over
    SignOff(retire::SignOffArgs),
    /// Drop what was kept for a rollback, and write the final record
    Retire(retire::RetireArgs),
    /// Undo a migration from wherever it stands
    Rollback(migrate::RollbackArgs),
    /// Print or verify the dated record, from the ledger alone
    Journal(journal::Args),
    /// Work with the ledger
    #[command(subcommand)]
    Ledger(ledger::Command),
    /// Compare two tables or views; exits 3 if they differ
    Diff(diff::Args),
    /// Insert JSON documents into an Iceberg table; exits 3 if some were rejected
    Insert(insert::Args),
    /// Convert a native table to Iceberg, with PipelineWise's flags and config file
    CopyNativeToIceberg(pipelinewise::Args),
    /// Load a Singer tap's messages from stdin, with PipelineWise's config file
    Singer(singer::Args),
    /// Work with the embedded warehouse
    #[command(subcommand)]
    Sandbox(sandbox::Command),
    /// Print the JSON Schema of plans, for editors
    Schema,
    /// Print a shell's completion script
    Completions(editors::CompletionsArgs),
}
