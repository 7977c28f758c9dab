//! Values that fit a column's type, but not the table's files or its partitioning.

use iceberg::spec::{PartitionSpec, Transform};

use super::misfit::Misfit;
use crate::insert::files::Format;
use crate::iso_time::MICROS_PER_SECOND;

/// What the file format and the partitioning require of one column's values.
pub struct Limits {
    format: Format,
    transforms: Vec<Transform>,
}

impl Limits {
    pub fn new(format: Format, spec: &PartitionSpec, field_id: i32) -> Self {
        let fields = spec.fields().iter().filter(|field| field.source_id == field_id);
        Self { format, transforms: fields.map(|field| field.transform).collect() }
    }

    #[inline]
    pub fn timestamp(&self, micros: i64) -> Result<i64, Misfit> {
        let all_read_it_late = micros < 0 && micros > -MICROS_PER_SECOND;
        let trino_reads_it_early =
            micros < 0 && (1..1_000).contains(&micros.rem_euclid(MICROS_PER_SECOND));
        if self.format == Format::Orc && (all_read_it_late || trino_reads_it_early) {
            return Err(Misfit::new(
                "ORC's readers would return this time before 1970 a second off; use another --format",
            ));
        }
        Ok(micros)
    }

    #[inline]
    pub fn instant(&self, micros: i64) -> Result<i64, Misfit> {
        // The `iceberg` crate panics when it names such a partition, as every commit does.
        if micros < 0
            && micros % MICROS_PER_SECOND != 0
            && self.transforms.contains(&Transform::Identity)
        {
            return Err(Misfit::new(
                "a time before 1970 with a fraction of a second cannot be an identity partition",
            ));
        }
        self.timestamp(micros)
    }

    /// `least` is the lowest value of the column's type.
    pub fn integer<T: Copy + Into<i128>>(&self, value: T, least: T) -> Result<T, Misfit> {
        let is_out_of_range = |transform: &Transform| match *transform {
            Transform::Truncate(width @ 1..) => {
                value.into() - value.into().rem_euclid(width.into()) < least.into()
            }
            _ => false,
        };
        if self.transforms.iter().any(is_out_of_range) {
            return Err(Misfit::new("its `truncate` partition would be out of the type's range"));
        }
        Ok(value)
    }
}
