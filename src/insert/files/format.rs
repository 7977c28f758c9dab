//! File formats, their codecs, and the table properties that name them.

use std::fmt;

use clap::ValueEnum;

use crate::error::{Error, Result};
use crate::insert::properties::Properties;
use crate::warehouse::list;

const FORMAT_PROPERTY: &str = "write.format.default";

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Format {
    Parquet,
    Orc,
    Avro,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Codec {
    #[value(alias = "uncompressed")]
    None,
    Snappy,
    Gzip,
    Zstd,
    Lz4,
}

impl Format {
    pub fn codecs(self) -> &'static [Codec] {
        match self {
            Self::Parquet => &[Codec::None, Codec::Snappy, Codec::Gzip, Codec::Zstd, Codec::Lz4],
            Self::Orc => &[Codec::None, Codec::Snappy, Codec::Zstd, Codec::Lz4],
            Self::Avro => &[Codec::None, Codec::Snappy, Codec::Gzip, Codec::Zstd],
        }
    }

    fn codec_property(self) -> String {
        format!("write.{self}.compression-codec")
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Encoding {
    pub format: Format,
    pub codec: Codec,
}

impl Encoding {
    /// What was asked for, else what the table's properties say, else Parquet and Snappy.
    pub fn choose(
        format: Option<Format>,
        codec: Option<Codec>,
        properties: Properties,
    ) -> Result<Self> {
        let format = asked_or(format, properties, FORMAT_PROPERTY)?.unwrap_or(Format::Parquet);
        let is_offered = |codec: &Codec| format.codecs().contains(codec);
        match asked_or(codec, properties, &format.codec_property())?.unwrap_or(Codec::Snappy) {
            codec if is_offered(&codec) => Ok(Self { format, codec }),
            codec => Err(Error::usage(format!("{format} is not written with {codec}"))
                .with_hint(format!("give --codec one of {}", list(format.codecs())))),
        }
    }

    /// For a new table, so that later writers keep to the same.
    pub fn properties(self) -> [(String, String); 2] {
        let codec = match (self.format, self.codec) {
            (Format::Parquet | Format::Avro, Codec::None) => "uncompressed".to_owned(),
            (_, codec) => codec.to_string(),
        };
        [
            (FORMAT_PROPERTY.to_owned(), self.format.to_string()),
            (self.format.codec_property(), codec),
        ]
    }
}

fn asked_or<T: ValueEnum>(
    asked: Option<T>,
    properties: Properties,
    key: &str,
) -> Result<Option<T>> {
    let refusal = |_| properties.refuse(key).with_hint("choose another with --format and --codec");
    match (asked, properties.0.get(key)) {
        (None, Some(name)) => T::from_str(name.trim(), true).map(Some).map_err(refusal),
        (asked, _) => Ok(asked),
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
