//! `schema` and `completions`: what editors and shells need to help with typing.

use clap::CommandFactory;
use clap_complete::Shell;

use super::args::Cli;
use super::exit::Exit;
use super::terminal::print;
use crate::kinds;

#[derive(clap::Args)]
pub struct CompletionsArgs {
    /// The shell to print the script for
    shell: Shell,
}

pub fn schema() -> Exit {
    print(kinds::all().plan_schema().trim_end());
    Exit::Done
}

pub fn completions(args: &CompletionsArgs) -> Exit {
    // Into a buffer, because the generator panics if the reader of its output has gone.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "cutover", &mut script);
    print(String::from_utf8_lossy(&script).trim_end());
    Exit::Done
}
