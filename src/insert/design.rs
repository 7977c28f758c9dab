//! A table's columns and partitioning, as a load writes them.

use std::collections::BTreeSet;
use std::sync::Arc;

use iceberg::spec::{PartitionSpec, PrimitiveType, Schema, SchemaRef, TableMetadata, Type};

/// The table property that lists the ids of the `json` fields. Iceberg has no such type, so they
/// are strings to other engines.
pub const JSON_FIELDS: &str = "cutover.json-field-ids";

#[derive(Clone)]
pub struct Design {
    pub schema: SchemaRef,
    pub json_fields: BTreeSet<i32>,
    /// The highest id that any field has ever had.
    pub last_field_id: i32,
    pub spec: PartitionSpec,
    /// Of every partitioning that the table has had. No new column may take one.
    pub partition_names: Vec<String>,
}

impl Design {
    pub fn of(table: &TableMetadata) -> Self {
        let schema = table.current_schema().clone();
        let is_text = |id: &i32| {
            let text = Type::from(PrimitiveType::String);
            schema.field_by_id(*id).is_some_and(|field| *field.field_type == text)
        };
        let ids = table.properties().get(JSON_FIELDS).into_iter().flat_map(|ids| ids.split(','));
        let partitions = table.partition_specs_iter().flat_map(|spec| spec.fields());
        Self {
            json_fields: ids.filter_map(|id| id.trim().parse().ok()).filter(is_text).collect(),
            last_field_id: table.last_column_id(),
            spec: (**table.default_partition_spec()).clone(),
            partition_names: partitions.map(|field| field.name.clone()).collect(),
            schema,
        }
    }

    pub fn unpartitioned(schema: Schema, json_fields: BTreeSet<i32>) -> Self {
        Self {
            last_field_id: schema.highest_field_id(),
            schema: Arc::new(schema),
            json_fields,
            spec: PartitionSpec::unpartition_spec(),
            partition_names: Vec::new(),
        }
    }

    pub fn partitioned(self, spec: PartitionSpec) -> Self {
        let partition_names = spec.fields().iter().map(|field| field.name.clone()).collect();
        Self { spec, partition_names, ..self }
    }

    /// This design in a new table, whose catalog has numbered the fields afresh.
    pub fn as_made_in(&self, table: &TableMetadata) -> Self {
        let renumbered =
            |id: &i32| table.current_schema().field_id_by_name(self.schema.name_by_field_id(*id)?);
        let json_fields = self.json_fields.iter().filter_map(renumbered).collect();
        Self { json_fields, ..Self::of(table) }
    }

    pub fn has_columns_of(&self, other: &Self) -> bool {
        self.schema.as_struct() == other.schema.as_struct() && self.json_fields == other.json_fields
    }

    /// Whether rows that were written for `earlier` are rows of this design, with every value.
    pub fn takes_rows_of(&self, earlier: &Self) -> bool {
        let (fields, written) =
            (self.schema.field_id_to_fields(), earlier.schema.field_id_to_fields());
        let is_kept = |id: &i32| {
            fields.contains_key(id)
                && self.json_fields.contains(id) == earlier.json_fields.contains(id)
        };
        let mut required = fields.values().filter(|field| field.required);
        written.keys().all(is_kept)
            && required.all(|field| written.get(&field.id).is_some_and(|it| it.required))
    }
}
