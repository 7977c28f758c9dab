//! `sandbox serve`.

use super::globals::Globals;
use super::terminal::{print, tell};
use crate::error::{Error, Result};
use crate::sandbox::{Address, Sandbox, Tuning};

/// Serves until Ctrl-C.
pub async fn run(globals: &Globals, sandbox: &Sandbox, port: u16) -> Result<()> {
    let failed = |error| {
        Error::other(format!("cannot serve on port {port}: {error}"))
            .with_hint("choose another with --port")
    };
    let (address, server) = sandbox.serve(port, Tuning::default()).await.map_err(failed)?;
    if globals.json {
        print(serde_json::json!(address));
    } else {
        let Address { host, port, account, user, password } = address;
        tell("Serving until Ctrl-C. Put this in connections.toml, and use --connection sandbox:\n");
        print(format!(
            "[sandbox]\naccount = \"{account}\"\nuser = \"{user}\"\npassword = \
             \"{password}\"\nhost = \"{host}\"\nport = {port}\nprotocol = \"http\""
        ));
    }
    tokio::select! {
        ended = server => ended.map_err(failed),
        _ = tokio::signal::ctrl_c() => Ok(()),
    }
}
