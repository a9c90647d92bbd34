//! Internal to estimo: the tasks of a cluster, their shards, and the calls between them.
//!
//! Every task joins the [`Chief`] as a [`Member`], and then tells it several times a second that it lives. The chief hands
//! out work that it does not look into, and decides how the run ends. Steps go straight to the holders of the shards.

mod chief;
mod layout;
mod member;
mod roster;
mod secret;
mod shard;
mod tables;
mod wire;

pub use chief::Chief;
pub use layout::{Layout, Role, Task};
pub use member::Member;
pub use tables::{Parcels, Tables};
pub use wire::Traffic;

/// Fails once the caller has been asked to stop.
pub type CheckStop<'a> = &'a dyn Fn() -> estimo_error::Result<()>;
