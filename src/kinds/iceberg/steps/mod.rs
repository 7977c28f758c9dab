//! The steps that only this kind has.

pub mod copy;
pub mod name;
pub mod promote;
pub mod rollback;
