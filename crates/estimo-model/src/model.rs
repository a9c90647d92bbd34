//! What the training loop needs of a model.

use estimo_error::Result;
use estimo_formats::bundle::{Bundle, BundleWriter};
use estimo_kernels::Pool;

use crate::examples::Examples;
use crate::net::{Network, Workspace};
use crate::spec::Spec;
use crate::{checkpoint, export};

pub trait Model {
    /// Trains on a batch, after `done` steps, and returns its loss from before the update.
    fn train(&mut self, pool: &Pool, batch: &Examples, done: u64) -> f32;

    /// What the head turns into predictions and metrics, for each example.
    fn logits(&mut self, pool: &Pool, examples: &Examples) -> &[f32];

    fn save(&self, step: u64, writer: &mut BundleWriter) -> Result<()>;

    fn restore(&mut self, bundle: &Bundle, step: u64) -> Result<()>;

    /// Writes the variables of an export whose spec this is, and returns its `saved_model.pb`.
    fn export(&self, spec: &Spec, step: u64, variables: &mut BundleWriter) -> Result<Vec<u8>>;
}

/// A linear, DNN or combined model.
pub struct Canned {
    pub network: Network,
    workspace: Workspace,
}

impl From<Network> for Canned {
    fn from(network: Network) -> Self {
        Self { network, workspace: Workspace::default() }
    }
}

impl Model for Canned {
    fn train(&mut self, pool: &Pool, batch: &Examples, done: u64) -> f32 {
        self.network.train(pool, batch, done, &mut self.workspace)
    }

    fn logits(&mut self, pool: &Pool, examples: &Examples) -> &[f32] {
        self.network.logits(pool, examples, &mut self.workspace)
    }

    fn save(&self, step: u64, writer: &mut BundleWriter) -> Result<()> {
        checkpoint::save(&self.network, step, writer)
    }

    fn restore(&mut self, bundle: &Bundle, step: u64) -> Result<()> {
        checkpoint::restore(&mut self.network, bundle, step)
    }

    fn export(&self, spec: &Spec, step: u64, variables: &mut BundleWriter) -> Result<Vec<u8>> {
        checkpoint::save_weights(&self.network, step, variables)?;
        export::graph(spec, &self.network.blueprint)
    }
}
