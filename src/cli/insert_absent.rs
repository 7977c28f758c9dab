//! `insert`, in a build without the `lake` feature.

use std::ffi::OsString;

use super::exit::Exit;
use super::globals::Globals;
use crate::error::{Error, Result};

const ABSENT: &str = "this build of cutover lacks `insert`, which needs the `lake` feature; build \
                      or install it again without --no-default-features";

#[derive(clap::Args)]
#[command(after_help = ABSENT)]
pub struct Args {
    /// Whatever is given, the answer is the same.
    #[arg(hide = true, trailing_var_arg = true, allow_hyphen_values = true)]
    _ignored: Vec<OsString>,
}

pub async fn run(_: &Globals, _: Args) -> Result<Exit> {
    Err(Error::usage(ABSENT))
}
