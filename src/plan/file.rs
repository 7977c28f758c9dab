//! A plan file's text, within the size limit.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::PlanError;
use super::error::line_with;

const MAX_KIB: usize = 64;
pub const MAX_BYTES: usize = MAX_KIB * 1024;

pub fn read_text(path: &Path) -> Result<String, PlanError> {
    let origin = path.display().to_string();
    let bytes = read_just_past_limit(path).map_err(|error| {
        let cause = format!("cannot read the plan: {error}; give the path of a YAML file");
        PlanError::of_file(&origin, cause)
    })?;
    if bytes.len() > MAX_BYTES {
        let cause = format!(
            "the file is over the size limit of {MAX_KIB} KiB for a plan; check that it is the \
                 right file, or shorten it"
        );
        return Err(PlanError::at(&origin, 1, cause));
    }
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed {
        let line = line_with(&text, |c| c == char::REPLACEMENT_CHARACTER).unwrap_or(1);
        let cause = format!("this is not valid {}; save the file as UTF-8", encoding.name());
        return Err(PlanError::at(&origin, line, cause));
    }
    Ok(text.into_owned())
}

fn read_just_past_limit(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
