//! Runs that go shard by shard, in bounded memory, and survive a lost connection.
//!
//! Both parties split their items by a hash under the run's seed, and pad each shard to a public
//! bound. Each shard is an exchange on shared bits with fresh randomness, and one key releases them
//! all. `id` has two *stages*: the OPRF, sharded by item, and the union, sharded by identifier.
//! A *task* is one shard of one stage, numbered `stage * shard_count + shard`.
//!
//! A [`Job`](crate::Job) does all of this when its plan needs it. To run tasks on other machines,
//! use a [`ShardSession`] and a [`ShardScheduler`]:
//!
//! 1. Both parties [negotiate](ShardSession::negotiate) the session, and
//!    [assign](ShardSession::assign_shards) their items and their [padding](PaddingGenerator).
//! 2. The [leader](ShardSession::is_leader) sends a [`Request`], and the follower receives it. Both
//!    then [attempt](ShardSession::run_attempt) that task, or both
//!    [reconcile](ShardScheduler::reconcile) which tasks are left. Any connection between the two
//!    parties serves, and several may at once.
//! 3. When no task is left, both run the [release](ShardSession::run_release) on that connection,
//!    and [compute their outputs](ShardSession::compute_outputs).
//!
//! Every attempt must first pass [`ShardScheduler::begin_attempt`] on the session's
//! [scheduler](ShardSession::create_scheduler), which bounds the attempts of a malicious peer.

pub(crate) mod executor;
mod scheduler;
mod session;

pub use self::executor::{Reconnect, ReconnectPolicy};
pub use self::scheduler::{AttemptId, Request, ShardScheduler};
pub use self::session::{ShardCheckpoint, ShardSession, ShardStore};
pub use crate::context::ReleaseProgress;
pub use crate::input::ShardInput;
pub use crate::padding::PaddingGenerator;
pub use crate::summary::ListSummary;
