//! `--evolve`: a table's design grows for the documents that it would reject.

use super::design::Design;
use super::files::Format;
use super::input::{Chunk, Document};
use super::rows::{RowReader, UnknownNulls};
use super::schema;
use crate::error::Result;

/// The design that takes as many of the chunks' documents as any can.
pub fn survey(design: &Design, format: Format, chunks: &mut [Chunk]) -> Result<Design> {
    chunks.iter_mut().for_each(|chunk| chunk.is_surveyed = true);
    let mut misfits: Vec<_> = chunks.iter().flat_map(Chunk::documents).collect();
    let mut design = design.clone();
    loop {
        misfits = sort_out(&design, format, misfits)?.1;
        match grown_for(&design, format, misfits.clone())? {
            Some(grown) => design = grown,
            None => return Ok(design),
        }
    }
}

/// A design that takes some of `misfits`, if there is one. A document that would be rejected anyway
/// has no say in it, so that no column is added for nothing.
pub fn grown_for(
    design: &Design,
    format: Format,
    mut misfits: Vec<Document>,
) -> Result<Option<Design>> {
    while let Some(grown) = schema::grow(design, &misfits) {
        let (taken, rejected) = sort_out(&grown, format, misfits)?;
        if rejected.is_empty() {
            return Ok(Some(grown));
        }
        misfits = taken;
    }
    Ok(None)
}

/// The documents that fit, and those that do not.
fn sort_out<'a>(
    design: &Design,
    format: Format,
    documents: Vec<Document<'a>>,
) -> Result<(Vec<Document<'a>>, Vec<Document<'a>>)> {
    /// Few enough that a wide table's rows take little memory.
    const AT_ONCE: usize = 1024;
    let reader = RowReader::new(design, format, UnknownNulls::Skipped)?;
    let (mut taken, mut rejected) = (Vec::new(), Vec::new());
    for some in documents.chunks(AT_ONCE) {
        let mut rejects = reader.read(some.iter().copied())?.1.into_iter().peekable();
        for (index, document) in some.iter().enumerate() {
            match rejects.next_if(|reject| reject.index == index) {
                Some(_) => rejected.push(*document),
                None => taken.push(*document),
            }
        }
    }
    Ok((taken, rejected))
}
