//! A load's documents, of which the first can be read twice: to infer types, and then as rows.

use std::io::Read;

use super::documents::{Chunk, Documents};
use crate::error::Result;

const SAMPLE_BYTES: usize = 16 << 20;

pub struct Input {
    /// Read ahead, to infer types from.
    sample: Vec<Chunk>,
    documents: Documents,
}

impl Input {
    pub fn new(input: impl Read + Send + 'static) -> Result<Self> {
        Ok(Self { sample: Vec::new(), documents: Documents::new(input)? })
    }

    /// Of the documents that have been read so far.
    pub fn digest(&self) -> String {
        self.documents.digest()
    }

    pub fn read_sample(&mut self) -> Result<&[Chunk]> {
        while self.sample.iter().map(Chunk::size).sum::<usize>() < SAMPLE_BYTES
            && let Some(chunk) = self.documents.next()
        {
            self.sample.push(chunk?);
        }
        Ok(&self.sample)
    }

    pub fn chunks(&mut self) -> impl Iterator<Item = Result<Chunk>> {
        self.sample.drain(..).map(Ok).chain(&mut self.documents)
    }
}
