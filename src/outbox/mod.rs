//! A queue of work outside the database.
//!
//! An item is queued in the transaction that makes it necessary, by inserts alone, so a split never waits for a store.
//! A worker takes a [`Lease`] on it, does the work with no transaction open, and then in one transaction removes the
//! item, queues what follows from it and adds to the receipt. Every task can be repeated, so a crash only frees the
//! item for the next worker. A failure is recorded on the item, which is tried again after a second, doubling to an
//! hour, until it succeeds or an operator dismisses it.

mod attempt;
mod claim;
pub mod hooks;
mod item;
mod lease;
mod operator;
mod receipt;
mod sealed;

pub use attempt::{Attempt, Setback, record_failure};
pub use claim::{claim, explain, is_any_due, outwait_the_dead, wait_for};
pub use hooks::queue_after_hooks;
pub use item::{Address, Gate, Item, PARTS_PER_ITEM, Task, Waits, queue_all, queue_selected};
pub use lease::{Lease, LeaseLost};
pub use operator::{
    Listed, Summary, dismiss, failed_item, last_error, list, outstanding, retry, retry_for, stuck_requests, summary,
};
pub use receipt::Tally;
pub use sealed::{COLUMNS, Stored, each, seal_next, select, set_memo};

/// Does the work that is due, and returns how many items failed. The daemon passes it down, since it knows every task.
pub type Drain = fn(&crate::app::App) -> anyhow::Result<u64>;
