//! A new table's partitioning, and the partition of each row.

use std::str::FromStr;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Date32Type, TimestampMicrosecondType};
use iceberg::arrow::arrow_primitive_to_literal;
use iceberg::spec::{
    NestedField, PartitionSpec, PrimitiveType, Schema, Struct, StructType, Transform, Type,
};
use iceberg::transform::create_transform_function;

use super::design::Design;
use super::schema::describe;
use crate::error::{Error, Result};
use crate::iso_time::MICROS_PER_DAY;
use crate::warehouse::list;

const TRANSFORMS: [(&str, Transform); 6] = [
    ("identity", Transform::Identity),
    ("year", Transform::Year),
    ("month", Transform::Month),
    ("day", Transform::Day),
    ("hour", Transform::Hour),
    ("bucket", Transform::Bucket(16)),
];

/// `COLUMN[:TRANSFORM]`.
#[derive(Clone, Debug)]
pub struct PartitionBy {
    column: String,
    transform: (&'static str, Transform),
}

impl FromStr for PartitionBy {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (column, wanted) = text.rsplit_once(':').unwrap_or((text, "identity"));
        let transform = TRANSFORMS.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
        let transform = transform.ok_or_else(|| {
            format!("`{wanted}` is not a transform; use {}", list(TRANSFORMS.map(|(name, _)| name)))
        })?;
        Ok(Self { column: column.to_owned(), transform })
    }
}

pub fn spec(design: &Design, wanted: &[PartitionBy]) -> Result<PartitionSpec> {
    let schema = &*design.schema;
    let mut spec = PartitionSpec::builder(schema.clone());
    let mut names = Vec::new();
    for PartitionBy { column, transform: (word, transform) } in wanted {
        let refuse = |cause| Error::usage(format!("cannot partition by {column}:{word}: {cause}"));
        let source = schema.field_by_name_case_insensitive(column);
        let Some(source) = source.filter(|source| path_to(schema.as_struct(), source.id).is_some())
        else {
            let columns = list(schema.as_struct().fields().iter().map(|field| &field.name));
            return Err(refuse(format!("there is no such column; choose from {columns}")));
        };
        if !can_partition(&source.field_type, transform) {
            let fitting = TRANSFORMS.iter().filter(|(_, it)| can_partition(&source.field_type, it));
            let fitting: String = fitting.map(|(name, _)| format!("{name}, ")).collect();
            return Err(refuse(format!(
                "its type is {}; use {fitting}another column, or another type in --schema",
                describe(source, &design.json_fields)
            )));
        }
        let full_name = schema.name_by_field_id(source.id).unwrap_or(column);
        let name = field_name(schema, source, full_name, word, &names);
        spec = spec.add_partition_field(full_name, &name, *transform).map_err(|_| {
            refuse("the column is partitioned in such a way already; keep one".to_owned())
        })?;
        names.push(name);
    }
    Ok(spec.build()?)
}

fn can_partition(kind: &Type, transform: &Transform) -> bool {
    // The `iceberg` crate cannot put a UUID in a manifest, nor truncate its own binary arrays.
    let is_unsupported = matches!(
        (transform, kind.as_primitive_type()),
        (Transform::Identity, Some(PrimitiveType::Uuid))
            | (Transform::Truncate(_), Some(PrimitiveType::Binary))
    );
    transform.result_type(kind).is_ok() && !is_unsupported
}

/// It enters the manifests' Avro schema as it is, so it must be a name that Avro takes.
fn field_name(
    schema: &Schema,
    source: &NestedField,
    column: &str,
    transform: &str,
    taken: &[String],
) -> String {
    let mut name = column.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if name.starts_with(|c: char| c.is_ascii_digit()) {
        name.insert(0, '_');
    }
    let is_identity = transform == "identity";
    if !is_identity {
        name = format!("{name}_{transform}");
    }
    let may_share_with = |column: &NestedField| is_identity && column.id == source.id;
    while taken.contains(&name)
        || schema.field_by_name_case_insensitive(&name).is_some_and(|it| !may_share_with(it))
    {
        name.push('_');
    }
    name
}

/// The positions that lead to a field, through structs alone.
fn path_to(members: &StructType, id: i32) -> Option<Vec<usize>> {
    members.fields().iter().enumerate().find_map(|(index, field)| match &*field.field_type {
        _ if field.id == id => Some(vec![index]),
        Type::Struct(inner) => Some([vec![index], path_to(inner, id)?].concat()),
        _ => None,
    })
}

pub struct Partitioner {
    sources: Vec<(Vec<usize>, Transform)>,
    value_type: StructType,
}

impl Partitioner {
    pub fn new(Design { schema, spec, .. }: &Design) -> Result<Self> {
        let mut sources = Vec::new();
        for field in spec.fields() {
            let source = schema.field_by_id(field.source_id);
            let path = path_to(schema.as_struct(), field.source_id).filter(|_| {
                source.is_some_and(|it| can_partition(&it.field_type, &field.transform))
            });
            let path = path.ok_or_else(|| {
                Error::usage(format!("`insert` cannot write the partition field `{}`", field.name))
                    .with_hint("use another writer for this table")
            })?;
            sources.push((path, field.transform));
        }
        Ok(Self { sources, value_type: spec.partition_type(schema)? })
    }

    /// One array for each partition field.
    pub fn values(&self, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let value = |(path, transform): &(Vec<usize>, Transform)| {
            // A null struct has nulls in its fields too.
            let inward =
                |column: ArrayRef, index: &usize| column.as_struct().column(*index).clone();
            let mut source = path[1..].iter().fold(rows.column(path[0]).clone(), inward);
            // The crate's `day` is a day late in the last second of each day before 1970.
            if matches!(transform, Transform::Year | Transform::Month | Transform::Day)
                && matches!(source.data_type(), DataType::Timestamp(..))
            {
                let times = source.as_primitive::<TimestampMicrosecondType>();
                let day = |micros: i64| micros.div_euclid(MICROS_PER_DAY) as i32;
                source = Arc::new(times.unary::<_, Date32Type>(day));
            }
            Ok(create_transform_function(transform)?.transform(source)?)
        };
        self.sources.iter().map(value).collect()
    }

    /// The partition of one row, as a manifest holds it.
    pub fn partition(&self, values: &[ArrayRef], row: usize) -> Result<Struct> {
        let literals = values.iter().zip(self.value_type.fields()).map(|(values, field)| {
            let value = values.slice(row, 1);
            Ok(arrow_primitive_to_literal(&value, &field.field_type)?.remove(0))
        });
        literals.collect()
    }
}
