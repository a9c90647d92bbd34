//! Ray as a site. Each attempt is a Ray job, whose driver takes a placement group and starts an agent for each replica.
//!
//! Agents and the runner talk through files in a shared place, so no node needs a route to the platform.

mod agent;
mod api;
mod mail;
mod package;
mod room;
mod site;

use std::path::PathBuf;

pub use agent::run_agent;
pub use room::{Resources, TooLarge, fit};
use serde::{Deserialize, Serialize};
pub(crate) use site::RaySite;

#[derive(Clone, Serialize, Deserialize)]
pub struct Ray {
    /// Of its Jobs API.
    pub address: String,
    /// A folder or an object store's URL, which the platform and every node can read and write.
    pub shared: PathBuf,
    pub too_large: TooLarge,
}

impl Ray {
    fn exchange(&self, marker: &str) -> PathBuf {
        self.shared.join("exchange").join(marker)
    }
}
