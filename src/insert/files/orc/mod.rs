//! ORC data files, version 0.12, with no index or statistics. `orc-rust` writes neither field ids
//! nor decimals and nested types.
//!
//! A file is `ORC`, stripes of rows, a footer, a postscript, and the postscript's length.

mod column;
mod message;
mod types;

use std::io;

use arrow::array::{Array, RecordBatch, StructArray};
use iceberg::spec::Schema;

use self::column::Column;
use self::message::Message;
use super::encoder::Encoder;
use super::format::Codec;
use crate::error::Result;

const MAGIC: &[u8] = b"ORC";
const CHUNK_BYTES: usize = 256 << 10;
/// Tells readers that none of the early writers' faults need mending.
const WRITER_VERSION: usize = 6;
/// Days before 1582 are counted as Iceberg counts them.
const PROLEPTIC_GREGORIAN: usize = 2;

pub struct Orc {
    codec: Codec,
    stripe_bytes: usize,
    types: Vec<Message>,
    /// The stripe being filled, and its number of rows.
    stripe: Option<(Column, usize)>,
    stripes: Vec<Message>,
    rows: usize,
    size: usize,
}

impl Orc {
    pub fn start(schema: &Schema, codec: Codec, stripe_bytes: usize, out: &mut Vec<u8>) -> Self {
        out.extend(MAGIC);
        let (types, size) = (types::types(schema), MAGIC.len());
        Self { codec, stripe_bytes, types, stripe: None, stripes: Vec::new(), rows: 0, size }
    }

    fn end_stripe(&mut self, out: &mut Vec<u8>) -> Result<()> {
        let Some((root, rows)) = self.stripe.take() else { return Ok(()) };
        let mut columns = Vec::new();
        root.finish(&mut columns);
        let (mut streams, mut data_length) = (Vec::new(), 0);
        for (column, its_streams) in columns.into_iter().enumerate() {
            for (kind, bytes) in its_streams {
                let length = self.compress(&bytes, out)?;
                let stream = Message::default().number(1, kind as usize).number(2, column);
                streams.push(stream.number(3, length));
                data_length += length;
            }
        }
        let direct = vec![Message::default().number(1, 0); self.types.len()];
        let footer = Message::default().each(1, streams).each(2, direct).bytes(3, "UTC");
        let footer_length = self.compress(&footer.0, out)?;
        let (offset, index_length) = (self.size, 0);
        let information = (1..).zip([offset, index_length, data_length, footer_length, rows]);
        self.stripes.push(information.fold(Message::default(), |it, (at, n)| it.number(at, n)));
        self.size += data_length + footer_length;
        self.rows += rows;
        Ok(())
    }

    /// Writes `bytes` as chunks that each have a header, and gives the length of those.
    fn compress(&self, bytes: &[u8], out: &mut Vec<u8>) -> Result<usize> {
        let start = out.len();
        for chunk in bytes.chunks(CHUNK_BYTES) {
            let compressed = match self.codec {
                Codec::None => {
                    out.extend(chunk);
                    continue;
                }
                Codec::Snappy => {
                    snap::raw::Encoder::new().compress_vec(chunk).map_err(io::Error::from)
                }
                Codec::Zstd => zstd::bulk::compress(chunk, 0),
                Codec::Lz4 => Ok(lz4_flex::block::compress(chunk)),
                Codec::Gzip => unreachable!("`Encoding::choose` refuses it"),
            };
            let compressed = compressed.map_err(iceberg::Error::from)?;
            let is_original = compressed.len() >= chunk.len();
            let kept = if is_original { chunk } else { &compressed };
            out.extend(&(kept.len() << 1 | usize::from(is_original)).to_le_bytes()[..3]);
            out.extend(kept);
        }
        Ok(out.len() - start)
    }
}

impl Encoder for Orc {
    fn write(&mut self, rows: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        let rows = StructArray::from(rows.clone());
        let (root, count) = self.stripe.get_or_insert_with(|| (Column::new(rows.data_type()), 0));
        root.write(&rows)?;
        *count += rows.len();
        if root.size() >= self.stripe_bytes { self.end_stripe(out) } else { Ok(()) }
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        self.end_stripe(out)?;
        let (no_row_index, no_metadata) = (0, 0);
        let footer = Message::default()
            .number(1, MAGIC.len())
            .number(2, self.size)
            .each(3, &self.stripes)
            .each(4, &self.types)
            .number(6, self.rows)
            .number(8, no_row_index)
            .number(11, PROLEPTIC_GREGORIAN);
        let footer_length = self.compress(&footer.0, out)?;
        let compression = match self.codec {
            Codec::None => 0,
            Codec::Gzip => 1,
            Codec::Snappy => 2,
            Codec::Lz4 => 4,
            Codec::Zstd => 5,
        };
        let postscript = Message::default()
            .number(1, footer_length)
            .number(2, compression)
            .number(3, CHUNK_BYTES)
            .packed(4, &[0, 12])
            .number(5, no_metadata)
            .number(6, WRITER_VERSION)
            .bytes(8000, MAGIC);
        out.extend(&postscript.0);
        out.push(postscript.0.len() as u8);
        Ok(())
    }
}
