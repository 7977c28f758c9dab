//! A table's policies, tags, comments and grants: reading them, and carrying them to another table.

pub mod exemption;
mod metadata;
mod protection;
mod save_grants;

pub use metadata::{Metadata, set_comment};
pub use protection::Protection;
pub use save_grants::SaveGrants;
