//! `--evolve`: a table's design grows for the documents that it would reject.

use super::design::Design;
use super::files::Format;
use super::input::{Chunk, Document};
use super::rejects::Reject;
use super::rows::{RowReader, UnknownKeys};
use super::schema;
use crate::error::Result;

/// So many documents get a try of their own, where together they defeat each other.
const TRIED_ALONE: usize = 16;

/// The design that takes as many of the chunks' documents as any can.
pub fn survey(design: &Design, format: Format, chunks: &mut [Chunk]) -> Result<Design> {
    chunks.iter_mut().for_each(|chunk| chunk.is_surveyed = true);
    let mut misfits: Vec<_> = chunks.iter().flat_map(Chunk::documents).collect();
    let mut design = design.clone();
    loop {
        misfits = sort_out(&design, format, UnknownKeys::SkippedIfNull, misfits)?.1;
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
    misfits: Vec<Document>,
) -> Result<Option<Design>> {
    let widened = schema::widen(design, &misfits);
    let hopeful = sort_out(&widened, format, UnknownKeys::Skipped, misfits)?.0;
    let alone = hopeful.iter().take(TRIED_ALONE).map(|document| vec![*document]);
    let mut groups = std::iter::once(hopeful.clone()).chain(alone);
    groups.find_map(|group| agreed_by(design, format, group).transpose()).transpose()
}

/// The design that the documents ask for, once those are left out that it would not take.
fn agreed_by(
    design: &Design,
    format: Format,
    mut misfits: Vec<Document>,
) -> Result<Option<Design>> {
    while let Some(grown) = schema::grow(design, &misfits) {
        let (taken, rejected) = sort_out(&grown, format, UnknownKeys::SkippedIfNull, misfits)?;
        if rejected.is_empty() {
            return Ok(Some(grown));
        }
        misfits = taken;
    }
    Ok(None)
}

/// Blames the value that no growth could take, and not a new key that merely came before it.
pub fn explain(
    design: &Design,
    format: Format,
    chunk: &Chunk,
    rejects: &mut [Reject],
) -> Result<()> {
    let misfits: Vec<_> = rejects.iter().map(|reject| chunk.document(reject.index)).collect();
    let reader = RowReader::new(&schema::widen(design, &misfits), format, UnknownKeys::Skipped)?;
    for hopeless in reader.read(misfits.into_iter())?.1 {
        rejects[hopeless.index].cause = hopeless.cause;
    }
    Ok(())
}

/// The documents that fit, and those that do not.
fn sort_out<'a>(
    design: &Design,
    format: Format,
    unknown_keys: UnknownKeys,
    documents: Vec<Document<'a>>,
) -> Result<(Vec<Document<'a>>, Vec<Document<'a>>)> {
    /// Few enough that a wide table's rows take little memory.
    const AT_ONCE: usize = 1024;
    let reader = RowReader::new(design, format, unknown_keys)?;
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
