//! What a manifest says of a data file's values.

use std::collections::HashMap;
use std::str::FromStr;

use iceberg::spec::{DataFile, DataFileBuilder, Datum, PrimitiveLiteral, PrimitiveType, Schema};

use crate::error::Result;
use crate::insert::properties::Properties;

/// Every query reads the manifests, so by default they are no place for long texts.
const LONGEST_BOUND: usize = 256;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    None,
    Counts,
    /// Bounds are cut to this many characters or bytes.
    Truncate(usize),
    Full,
    /// The table does not say: bounds are whole, or left out if they are long.
    Short,
}

impl FromStr for Mode {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let length = || text.strip_prefix("truncate(")?.strip_suffix(')')?.parse().ok();
        match text {
            "none" => Ok(Self::None),
            "counts" => Ok(Self::Counts),
            "full" => Ok(Self::Full),
            _ => length().filter(|length| *length > 0).map(Self::Truncate).ok_or(()),
        }
    }
}

pub struct Metrics {
    default: Option<Mode>,
    columns: HashMap<String, Mode>,
    /// Without a default, only so many of the first columns have metrics.
    first_columns: usize,
}

impl Metrics {
    pub fn of(properties: Properties) -> Result<Self> {
        let first_columns =
            properties.get("write.metadata.metrics.max-inferred-column-defaults")?;
        Ok(Self {
            default: properties.get("write.metadata.metrics.default")?,
            columns: properties.under("write.metadata.metrics.column.")?,
            first_columns: first_columns.unwrap_or(usize::MAX),
        })
    }

    /// Gives `builder` those of `file`'s metrics that the table wants.
    pub fn restrict(&self, schema: &Schema, file: &DataFile, builder: &mut DataFileBuilder) {
        let mut ids: Vec<i32> = file.value_counts().keys().copied().collect();
        ids.sort_unstable();
        let mode = |id: &i32| {
            let own = schema.name_by_field_id(*id).and_then(|name| self.columns.get(name));
            let is_among_first = ids.partition_point(|other| other < id) < self.first_columns;
            let unsaid = if is_among_first { Mode::Short } else { Mode::None };
            own.copied().or(self.default).unwrap_or(unsaid)
        };
        let counted = |counts: &HashMap<i32, u64>| {
            let mut counts = counts.clone();
            counts.retain(|id, _| mode(id) != Mode::None);
            counts
        };
        let (mut lowers, mut uppers) = (HashMap::new(), HashMap::new());
        for (id, lower) in file.lower_bounds() {
            let Some(upper) = file.upper_bounds().get(id) else { continue };
            let (lower, upper) = match mode(id) {
                Mode::None | Mode::Counts => continue,
                Mode::Short if is_long(lower) || is_long(upper) => continue,
                Mode::Short | Mode::Full => (lower.clone(), Some(upper.clone())),
                Mode::Truncate(length) => (rounded_down(lower, length), rounded_up(upper, length)),
            };
            lowers.insert(*id, lower);
            uppers.extend(upper.map(|upper| (*id, upper)));
        }
        builder
            .column_sizes(counted(file.column_sizes()))
            .value_counts(counted(file.value_counts()))
            .null_value_counts(counted(file.null_value_counts()))
            .nan_value_counts(counted(file.nan_value_counts()))
            .lower_bounds(lowers)
            .upper_bounds(uppers);
    }
}

fn is_long(bound: &Datum) -> bool {
    !bound.to_bytes().is_ok_and(|bytes| bytes.len() <= LONGEST_BOUND)
}

fn rounded_down(bound: &Datum, length: usize) -> Datum {
    match (bound.data_type(), bound.literal()) {
        (_, PrimitiveLiteral::String(text)) => {
            Datum::string(text.chars().take(length).collect::<String>())
        }
        (PrimitiveType::Binary, PrimitiveLiteral::Binary(bytes)) => {
            Datum::binary(bytes.iter().copied().take(length))
        }
        _ => bound.clone(),
    }
}

/// None if no value of that length is as high.
fn rounded_up(bound: &Datum, length: usize) -> Option<Datum> {
    match (bound.data_type(), bound.literal()) {
        (_, PrimitiveLiteral::String(text)) => {
            let raised = raised(text.chars(), length, |last| (last..=char::MAX).nth(1))?;
            Some(Datum::string(String::from_iter(raised)))
        }
        (PrimitiveType::Binary, PrimitiveLiteral::Binary(bytes)) => {
            raised(bytes.iter().copied(), length, |last| last.checked_add(1)).map(Datum::binary)
        }
        _ => Some(bound.clone()),
    }
}

fn raised<T>(
    mut units: impl Iterator<Item = T>,
    length: usize,
    successor: impl Fn(T) -> Option<T>,
) -> Option<Vec<T>> {
    let mut kept: Vec<T> = units.by_ref().take(length).collect();
    if units.next().is_some() {
        let last = std::iter::from_fn(|| kept.pop()).find_map(successor)?;
        kept.push(last);
    }
    Some(kept)
}
