//! Each phase as a list of steps.

mod forward;
mod retirement;
mod rollback;
