//! The settings with which the `iceberg` crate's Parquet writer is safe.

use std::collections::HashMap;

use iceberg::spec::{DataFile, DataFileBuilder, Datum};
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::format::Codec;

/// Hadoop's LZ4 decoder, which Java readers use, fails on a page over 256 KiB.
const LZ4_PAGE_BYTES: usize = 128 << 10;
/// A column of unique values pays for its dictionary until that is full. This one suits LZ4 too.
const DICTIONARY_BYTES: usize = LZ4_PAGE_BYTES;
const LONGEST_BOUND: usize = 256;

pub fn properties(codec: Codec, row_group_bytes: usize) -> WriterProperties {
    let properties = WriterProperties::builder()
        .set_max_row_group_bytes(Some(row_group_bytes))
        .set_dictionary_page_size_limit(DICTIONARY_BYTES)
        // The crate skips shortened statistics, and so would give a file bounds that hide rows.
        .set_statistics_truncate_length(None);
    let properties = match codec {
        Codec::None => properties.set_compression(Compression::UNCOMPRESSED),
        Codec::Snappy => properties.set_compression(Compression::SNAPPY),
        Codec::Gzip => properties.set_compression(Compression::GZIP(Default::default())),
        Codec::Zstd => properties.set_compression(Compression::ZSTD(Default::default())),
        // Trino refuses the newer LZ4_RAW. A page's size is looked at once a write batch.
        Codec::Lz4 => properties
            .set_compression(Compression::LZ4)
            .set_write_batch_size(1)
            .set_data_page_size_limit(LZ4_PAGE_BYTES),
    };
    properties.build()
}

/// Every query reads the manifests, so they are no place for long texts. A bound is optional.
pub fn drop_long_bounds(file: &DataFile, builder: &mut DataFileBuilder) {
    let is_short = |bounds: &HashMap<i32, Datum>, id: &i32| {
        bounds.get(id).is_some_and(|it| it.to_bytes().is_ok_and(|it| it.len() <= LONGEST_BOUND))
    };
    let short = |bounds: &HashMap<i32, Datum>| {
        let mut bounds = bounds.clone();
        bounds
            .retain(|id, _| is_short(file.lower_bounds(), id) && is_short(file.upper_bounds(), id));
        bounds
    };
    builder.lower_bounds(short(file.lower_bounds())).upper_bounds(short(file.upper_bounds()));
}
