//! What happens to files. Each step is a task in the outbox:
//!
//! ```text
//! list -> copy -> delete          a blocked row's file, by its prefix or its key; the original goes last
//! gather -> list -> delete        a deleted row's file, once every chunk has had its say
//! sweep -> delete -> tidy         a tenant's containers
//! restore -> delete               a restored block's file, and then its copy
//! ```
//!
//! No store is called inside a transaction. What keeps a file safe meanwhile is the order of events: a worker takes
//! its lease and then looks at the rows and the holds; whoever adds a hold or restores rows commits, and then waits
//! for the leases.

pub mod archives;
mod blocked;
pub mod blocked_prefixes;
pub mod claims;
pub mod containers;
pub mod convert;
pub mod copy;
pub mod delete;
pub mod inventory;
mod mentions;
mod neighbours;
mod nightly;
mod origins;
pub mod prefixes;
pub mod queue;
pub mod record;
mod remains;
pub mod restore;
mod session;
mod set_aside;
mod spool;
mod survey;
pub mod sweep;

pub use archives::renew_archive;
pub use blocked::{blocked_files, mark_dismissed, release_blocks};
pub use delete::wait_for_deletes;
pub use mentions::is_searched;
pub use nightly::nightly;
pub use queue::{forecast, queue_before_split, queue_files};
pub use record::BlockedFile;
pub use remains::{Remains, remaining};
pub use session::Session;
pub use spool::Spool;
pub use sweep::{containers_are_gone, queue_containers};
