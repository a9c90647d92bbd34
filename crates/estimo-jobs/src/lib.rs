//! Internal to estimo: running a job's replicas, and saying why they failed.
//!
//! An [`Order`] says what to run. The platform puts one in a [`JobFolder`] and starts a runner, a process that outlives
//! it. `estimo local train` gives one straight to [`run_here`].

pub mod archives;
mod buckets;
mod diagnosis;
mod folder;
pub mod http;
mod launch;
mod local;
pub mod log;
mod machine;
mod mirror;
mod order;
mod output;
pub mod packages;
mod prepare;
pub mod ray;
mod runner;
mod runtimes;
mod site;
pub mod source;
mod stillness;
mod supervise;
pub mod tuning;
pub mod usage;

pub use buckets::{Buckets, is_hollow, split_url};
pub use folder::{JobFolder, State, Status};
pub use machine::Capacity;
pub use mirror::Scratch;
pub use order::{Order, Policy, Program, Replica, Role, unique_name};
pub use runner::{run_here, run_in_folder};
pub use runtimes::{NamedRuntime, Runtime, cache_folder, choose_runtime};

/// The words that start this estimo again.
pub type OwnCommand = [std::ffi::OsString];

/// Ends what an earlier runner of a job has left.
pub fn sweep(marker: &str, ray: Option<&ray::Ray>) {
    ray.map_or_else(|| machine::sweep(marker), |ray| ray.sweep(marker));
}

/// RFC 3339, of a fixed width, since gcloud compares times as text.
pub fn now() -> String {
    format!("{:.9}", jiff::Timestamp::now())
}

/// For a pattern that is written in the source. The tests compile each.
pub fn pattern(text: &str) -> regex::Regex {
    regex::Regex::new(text).unwrap_or_else(|cause| unreachable!("{cause}"))
}
