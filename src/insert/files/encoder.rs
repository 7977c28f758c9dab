//! What a file format must do if the `iceberg` crate does not write it.

use arrow::array::RecordBatch;

use crate::error::Result;

/// Each method adds the file's next bytes to `out`.
pub trait Encoder: Send {
    fn write(&mut self, rows: &RecordBatch, out: &mut Vec<u8>) -> Result<()>;
    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()>;
}
