//! What any kind of migration does to names, grants, columns, tasks and governance.

mod access;
mod amendment;
mod claim;
mod columns;
mod comments;
mod compute;
mod conditional;
mod dependants;
mod discard;
pub mod governance;
mod grants;
mod identity;
mod internals;
mod names;
mod observation;
mod read_cost;
pub mod refresh;
mod task_code;
mod tasks;
mod view;

pub use access::{ReadAttempt, ReadTrials, check_readers, how_tested, readers_behind, try_reading};
pub use amendment::{Amends, Descent, of_generation};
pub use claim::{Claim, Claimant, Marker, Orphan, Reclaim, claimed_tables};
pub use columns::{RenameColumns, RestoreNotNull, SetKeys, SetProperty, rename_column};
pub use comments::Comments;
pub use compute::{MeasureTask, measure_compute};
pub use conditional::{AfterAStop, Condition, HasSent, only_while};
pub use dependants::{
    Definition, Dependants, Downstream, Redefinition, broken_views, is_refreshing,
};
pub use discard::{Discard, Leftover, dependents, keep};
pub use grants::{CaptureReaders, CarryOwner, Securable, SetGrants, Wanted, captured_readers};
pub use identity::{Create, DropOwned, Original, Owned, Stamp};
pub use internals::Internals;
pub use names::{Rename, swap};
pub use observation::{OpenWindow, WatchedDefinitions};
pub use read_cost::Reads;
pub use task_code::{SetProcedureBody, SetTaskCode, TaskExists};
pub use tasks::{NoteStoppedTasks, SetTaskState, TaskRecord, UnlessStopped, WithRootSuspended};
pub use view::{Handover, RequireOwner, RestoreName, SwapIn, View};
