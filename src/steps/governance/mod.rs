//! A table's policies, tags, comments and grants: reading them, and carrying them to another table.

pub mod masks;
mod metadata;
mod save_grants;

pub use metadata::{Metadata, set_comment};
pub use save_grants::SaveGrants;
