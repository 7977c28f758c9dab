//! Avro data files. `apache-avro` cannot write `adjust-to-utc`, without which Trino fails on a
//! timestamptz, so it only compresses the blocks.

use std::ops::Range;

use apache_avro::Codec as Compressor;
use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{DataType, FieldRef};
use iceberg::spec::{NestedField, NestedFieldRef, PrimitiveType, Schema, Type};
use serde_json::{Value, json};

use super::cell::Cell;
use super::encoder::Encoder;
use super::format::Codec;
use super::varint;
use crate::error::Result;

const BLOCK_BYTES: usize = 256 << 10;

pub struct Avro {
    compressor: Compressor,
    sync_marker: [u8; 16],
    block: Vec<u8>,
    block_rows: i64,
}

impl Avro {
    pub fn start(schema: &Schema, codec: Codec, out: &mut Vec<u8>) -> Self {
        let compressor = match codec {
            Codec::None => Compressor::Null,
            Codec::Snappy => Compressor::Snappy,
            Codec::Gzip => Compressor::Deflate(Default::default()),
            Codec::Zstd => Compressor::Zstandard(Default::default()),
            Codec::Lz4 => unreachable!("`Encoding::choose` refuses it"),
        };
        let metadata = [
            ("avro.schema", record("table", schema.as_struct().fields()).to_string()),
            ("avro.codec", <&str>::from(compressor).to_owned()),
            ("iceberg.schema", json!(schema).to_string()),
        ];
        out.extend(b"Obj\x01");
        varint::signed(out, metadata.len() as i64);
        for (key, value) in metadata {
            put_bytes(out, key.as_bytes());
            put_bytes(out, value.as_bytes());
        }
        out.push(0);
        let sync_marker = uuid::Uuid::new_v4().into_bytes();
        out.extend(sync_marker);
        Self { compressor, sync_marker, block: Vec::new(), block_rows: 0 }
    }
}

impl Encoder for Avro {
    fn write(&mut self, rows: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        for row in 0..rows.num_rows() {
            for (field, column) in rows.schema_ref().fields().iter().zip(rows.columns()) {
                put_value(&mut self.block, field, column, row);
            }
            self.block_rows += 1;
            if self.block.len() >= BLOCK_BYTES {
                self.finish(out)?;
            }
        }
        Ok(())
    }

    /// A file may end after any block.
    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        if self.block_rows > 0 {
            self.compressor.compress(&mut self.block).map_err(iceberg::Error::from)?;
            varint::signed(out, std::mem::take(&mut self.block_rows));
            put_bytes(out, &self.block);
            out.extend(self.sync_marker);
            self.block.clear();
        }
        Ok(())
    }
}

fn put_value(out: &mut Vec<u8>, field: &FieldRef, array: &dyn Array, row: usize) {
    if field.is_nullable() {
        // The branch of the union with null.
        varint::signed(out, array.is_valid(row));
        if array.is_null(row) {
            return;
        }
    }
    match field.data_type() {
        DataType::Struct(fields) => {
            for (field, column) in fields.iter().zip(array.as_struct().columns()) {
                put_value(out, field, column, row);
            }
        }
        DataType::List(item) => {
            let list = array.as_list::<i32>();
            put_items(out, item, list.values(), range(list.value_offsets(), row));
        }
        // A map is encoded just as an array of key and value records is.
        DataType::Map(entry, _) => {
            let map = array.as_map();
            put_items(out, entry, map.entries(), range(map.value_offsets(), row));
        }
        _ => match Cell::at(array, row) {
            Cell::Boolean(value) => out.push(value.into()),
            Cell::Integer(value) | Cell::Timestamp { micros: value } => varint::signed(out, value),
            Cell::Float(value) => out.extend(value.to_le_bytes()),
            Cell::Double(value) => out.extend(value.to_le_bytes()),
            Cell::Decimal { units, precision, .. } => {
                out.extend(&units.to_be_bytes()[16 - decimal_bytes(precision.into())..]);
            }
            Cell::Bytes(bytes) => put_bytes(out, bytes),
            Cell::Fixed(bytes) => out.extend(bytes),
        },
    }
}

fn range(offsets: &[i32], row: usize) -> Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}

fn put_items(out: &mut Vec<u8>, item: &FieldRef, items: &dyn Array, rows: Range<usize>) {
    if !rows.is_empty() {
        varint::signed(out, rows.len() as i64);
        rows.for_each(|row| put_value(out, item, items, row));
    }
    out.push(0);
}

fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    varint::signed(out, bytes.len() as i64);
    out.extend(bytes);
}

fn decimal_bytes(precision: u32) -> usize {
    Type::decimal_required_bytes(precision).map_or(16, |bytes| bytes as usize)
}

fn record(name: &str, fields: &[NestedFieldRef]) -> Value {
    let describe = |field: &NestedFieldRef| {
        let mut name = escape(&field.name);
        let is_escaped = name != field.name;
        while is_escaped && fields.iter().any(|other| other.name == name) {
            name.push('_');
        }
        let mut described = json!({ "name": name, "type": type_of(field), "field-id": field.id });
        if is_escaped {
            described["iceberg-field-name"] = field.name.as_str().into();
        }
        if !field.required {
            described["default"] = Value::Null;
        }
        described
    };
    json!({ "type": "record", "name": name, "fields": Value::from_iter(fields.iter().map(describe)) })
}

fn type_of(field: &NestedField) -> Value {
    let name = format!("r{}", field.id);
    let kind = match &*field.field_type {
        Type::Primitive(kind) => primitive(kind, &name),
        Type::Struct(members) => record(&name, members.fields()),
        Type::List(list) => {
            let item = &list.element_field;
            json!({ "type": "array", "items": type_of(item), "element-id": item.id })
        }
        Type::Map(map) if *map.key_field.field_type == PrimitiveType::String.into() => json!({
            "type": "map", "values": type_of(&map.value_field),
            "key-id": map.key_field.id, "value-id": map.value_field.id,
        }),
        Type::Map(map) => {
            let entry = record(&name, &[map.key_field.clone(), map.value_field.clone()]);
            json!({ "type": "array", "logicalType": "map", "items": entry })
        }
        Type::Variant(_) => unreachable!("`schema::check_writable` refuses it"),
    };
    if field.required { kind } else { json!(["null", kind]) }
}

fn primitive(kind: &PrimitiveType, name: &str) -> Value {
    match *kind {
        PrimitiveType::Binary => json!("bytes"),
        PrimitiveType::Date => json!({ "type": "int", "logicalType": "date" }),
        PrimitiveType::Time => json!({ "type": "long", "logicalType": "time-micros" }),
        PrimitiveType::Timestamp | PrimitiveType::Timestamptz => json!({
            "type": "long", "logicalType": "timestamp-micros",
            "adjust-to-utc": *kind == PrimitiveType::Timestamptz,
        }),
        PrimitiveType::Decimal { precision, scale } => json!({
            "type": "fixed", "name": name, "size": decimal_bytes(precision),
            "logicalType": "decimal", "precision": precision, "scale": scale,
        }),
        PrimitiveType::Uuid => {
            json!({ "type": "fixed", "name": name, "size": 16, "logicalType": "uuid" })
        }
        PrimitiveType::Fixed(size) => json!({ "type": "fixed", "name": name, "size": size }),
        // The others have the same name in both.
        _ => json!(kind.to_string()),
    }
}

/// As Iceberg's Java library does: `a.b` is `a_x2Eb`, and `9c` is `_9c`.
fn escape(name: &str) -> String {
    let escaped = name.chars().enumerate().map(|(at, c)| match c {
        '0'..='9' if at == 0 => format!("_{c}"),
        _ if c.is_ascii_alphanumeric() || c == '_' => c.to_string(),
        _ => format!("_x{:X}", u32::from(c)),
    });
    escaped.collect()
}
