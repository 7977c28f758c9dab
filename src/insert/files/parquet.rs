//! The settings of the `iceberg` crate's Parquet writer: the table's, as far as they are safe.

use iceberg::spec::Schema;
use parquet::basic::{Compression, GzipLevel, ZstdLevel};
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use parquet::schema::types::ColumnPath;

use super::format::Codec;
use crate::error::Result;
use crate::insert::properties::Properties;

/// Hadoop's LZ4 decoder, which Java readers use, fails on a page over 256 KiB.
const LZ4_PAGE_BYTES: usize = 128 << 10;
/// A column of unique values pays for its dictionary until that is full.
const DICTIONARY_BYTES: usize = 128 << 10;

pub struct Parquet {
    settings: WriterPropertiesBuilder,
    row_group_bytes: usize,
    bloom_filtered: Vec<String>,
}

impl Parquet {
    pub fn of(properties: Properties, codec: Codec) -> Result<Self> {
        let size = |name: &str, default: usize| -> Result<usize> {
            let size =
                properties.get::<std::num::NonZeroUsize>(&format!("write.parquet.{name}"))?;
            Ok(size.map_or(default, usize::from))
        };
        let largest_page = if codec == Codec::Lz4 { LZ4_PAGE_BYTES } else { usize::MAX };
        let dictionary_bytes = size("dict-size-bytes", DICTIONARY_BYTES)?;
        let mut settings = WriterProperties::builder()
            .set_compression(compression(properties, codec)?)
            .set_data_page_size_limit(size("page-size-bytes", 1 << 20)?.min(largest_page))
            .set_data_page_row_count_limit(size("page-row-limit", 20_000)?)
            .set_dictionary_page_size_limit(dictionary_bytes.min(largest_page))
            // The crate skips shortened statistics, and so would give a file bounds that hide rows.
            .set_statistics_truncate_length(None);
        if codec == Codec::Lz4 {
            // A page's size is looked at once a write batch.
            settings = settings.set_write_batch_size(1);
        }
        let filters = properties.under::<bool>("write.parquet.bloom-filter-enabled.column.")?;
        Ok(Self {
            settings,
            row_group_bytes: size("row-group-size-bytes", usize::MAX)?,
            bloom_filtered: filters.into_iter().filter(|it| it.1).map(|it| it.0).collect(),
        })
    }

    /// `room` is the memory that a row group may take.
    pub fn settings(&self, schema: &Schema, room: usize) -> WriterProperties {
        let group_bytes = Some(room.min(self.row_group_bytes));
        let settings = self.settings.clone().set_max_row_group_bytes(group_bytes);
        let filtered = self.bloom_filtered.iter().fold(settings, |settings, name| {
            let path = match schema.as_struct().field_by_name(name) {
                Some(_) => ColumnPath::from(name.as_str()),
                None => ColumnPath::new(name.split('.').map(str::to_owned).collect()),
            };
            settings.set_column_bloom_filter_enabled(path, true)
        });
        filtered.build()
    }
}

fn compression(properties: Properties, codec: Codec) -> Result<Compression> {
    const LEVEL: &str = "write.parquet.compression-level";
    let compression = match codec {
        Codec::None => Ok(Compression::UNCOMPRESSED),
        Codec::Snappy => Ok(Compression::SNAPPY),
        // Trino refuses the newer LZ4_RAW.
        Codec::Lz4 => Ok(Compression::LZ4),
        Codec::Gzip => (properties.get(LEVEL)?)
            .map_or(Ok(GzipLevel::default()), GzipLevel::try_new)
            .map(Compression::GZIP),
        Codec::Zstd => (properties.get(LEVEL)?)
            .map_or(Ok(ZstdLevel::default()), ZstdLevel::try_new)
            .map(Compression::ZSTD),
    };
    compression.map_err(|_| properties.refuse(LEVEL))
}
