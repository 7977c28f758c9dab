//! Reads a small text file that a user has written.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::error::{Error, Result};

const MAX_SETTINGS_KIB: usize = 1024;

pub fn read_settings(path: &Path) -> Result<String> {
    let refuse = |fault: String| Error::usage(format!("{}: {fault}", path.display()));
    let (mut bytes, limit) = (Vec::new(), MAX_SETTINGS_KIB << 10);
    File::open(path)
        .and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| refuse(format!("cannot read it: {error}; check the path")))?;
    match encoding_rs::UTF_8.decode(&bytes) {
        _ if bytes.len() > limit => Err(refuse(format!(
            "it is over the size limit of {MAX_SETTINGS_KIB} KiB; check that it is the right file"
        ))),
        (_, encoding, true) => {
            Err(refuse(format!("it is not valid {}; save it as UTF-8", encoding.name())))
        }
        (text, _, false) => Ok(text.into_owned()),
    }
}
