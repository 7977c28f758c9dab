//! A table's columns: declared, inferred from documents, or grown for them.

mod build;
mod declared;
mod inferred;
mod seen;
mod type_name;

pub use declared::read as declared;
pub use inferred::{grow, infer, widen};
pub use type_name::{changes, describe};
