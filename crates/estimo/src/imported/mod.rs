//! A model that runs as a graph: one of TensorFlow's or of Paddle's.

mod answers;
mod batches;
mod instances;
mod own_values;
mod sample;
mod scores;
mod values;

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

pub use answers::write_elements;
use estimo_data::{Chunk, Rejects, Spelling};
use estimo_error::Result;
use estimo_graph::{Signature, Tensor, Workspace};
use estimo_kernels::Isa;
use estimo_model::spec::InputSpec;
pub use instances::is_serialized;
use instances::{Reading, Rows};
pub use sample::sample;
use serde_json::Value;
pub use values::{Elements, Given};

use crate::predict::{self, Answered, key_clash};
use crate::{Context, Instances, Predicted};

pub struct Imported {
    signature: Signature,
    isa: Isa,
    /// Each thread takes one while it works.
    idle: Mutex<Vec<Workspace>>,
    warned: Mutex<HashSet<String>>,
}

impl Imported {
    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    pub fn new(signature: Signature, isa: Isa) -> Self {
        Self { signature, isa, idle: Mutex::default(), warned: Mutex::default() }
    }

    /// Those that have not been given before.
    fn fresh(&self, mut warnings: Vec<String>) -> Vec<String> {
        let mut warned = self.warned.lock().unwrap_or_else(PoisonError::into_inner);
        warnings.retain(|warning| warned.len() < 1000 && warned.insert(warning.clone()));
        warnings
    }

    /// Messages number the instances from `first`.
    pub fn answer_values(&self, instances: &[Value], first: u64) -> Answered {
        let reading =
            Reading { spelling: Spelling::default(), carried: Vec::new(), lines: None, skips: false };
        let rejects =
            Rejects::new("the request".into(), "instance", (first..).take(instances.len()).collect());
        self.answer(Rows::of_values(&self.signature, &reading, instances.iter().map(Ok), rejects), &reading)
    }

    /// Takes and gives whole tensors, in the signature's order.
    pub fn run_tensors(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let mut workspace = idle().pop().unwrap_or_default();
        let output = self.signature.run(inputs, &mut workspace);
        idle().push(workspace);
        Ok(output?.tensors)
    }

    /// For a chunk of JSON instances.
    pub fn answer_json(&self, chunk: Chunk, settings: &InputSpec, keys: &[String]) -> Result<Answered> {
        let reading = Reading::new(settings, keys.to_vec());
        Ok(self.answer(Rows::of_chunk(&self.signature, &reading, chunk, self.isa)?, &reading))
    }

    pub fn answer_files(
        self: &Arc<Self>,
        context: &Context,
        settings: InputSpec,
        instances: &Instances,
        write: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<Predicted> {
        let (info, model) = (&self.signature.info, Arc::clone(self));
        let mut keys: Vec<String> = itertools::Itertools::unique(instances.keys.iter()).cloned().collect();
        // One that the model passes through itself is in the answers already.
        let is_output = |key: &String| info.outputs.iter().any(|output| output.name == *key);
        keys.retain(|key| !is_output(key) || info.inputs.iter().all(|input| input.name != *key));
        if let Some(key) = keys.iter().find(|key| *key == "error" || is_output(key)) {
            return Err(key_clash(key));
        }
        let mut reading = Reading::new(&settings, keys);
        let input =
            reading.plan(context, &self.signature, &settings, instances.format, instances.is_headerless)?;
        let answer = move |_, chunk| {
            Ok(model.answer(Rows::of_chunk(&model.signature, &reading, chunk, model.isa)?, &reading))
        };
        let (predicted, faults) =
            predict::answer_files(context, (input, settings.skip_limit), instances, answer, write)?;
        faults.warn_of_bad_rows(context, "the input");
        Ok(predicted)
    }
}
