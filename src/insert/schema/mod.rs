//! A new table's columns, declared or inferred.

mod build;
mod declared;
mod inferred;
mod type_name;

pub use declared::read as declared;
pub use inferred::infer;
pub use type_name::describe;
