//! ML Engine's batch prediction: one shard of its results, and of its errors.

use std::path::{Path, PathBuf};

use estimo_error::{Error, Result};
use serde_json::Value;

use crate::predict::Share;
use crate::{Context, Instances, Predicted, Predictor};

/// ML Engine's usual name for an instance's key.
const KEY: &str = "key";

pub struct Batch {
    pub inputs: Vec<PathBuf>,
    pub output: PathBuf,
    /// By default, a field called `key` is kept.
    pub keys: Vec<String>,
    pub shard: usize,
    pub shards: usize,
}

/// The counts of the first rows, and the first good answer.
fn sample(model: &Predictor, instances: &Instances) -> Result<(Predicted, Value)> {
    let mut lines = Vec::new();
    let predicted = model.predict_to(
        &Instances { share: Share { count: 1, ..Share::ALL }, ..instances.clone() },
        &mut lines,
    )?;
    let mut answers = serde_json::Deserializer::from_slice(&lines).into_iter::<Value>().flatten();
    Ok((predicted, answers.find(|answer| !is_error(answer)).unwrap_or_default()))
}

fn is_error(answer: &Value) -> bool {
    answer["error"].is_string()
}

impl Batch {
    /// ML Engine's TEXT stands for a table, for JSON values and for bare lines. The first that fits most rows is meant.
    fn instances(&self, model: &Predictor, files: Vec<PathBuf>) -> Instances {
        let readings = [Instances::files(&files), Instances::json_lines(""), Instances::text_lines("")];
        let readings =
            readings.map(|reading| Instances { files: files.clone(), ..reading }.with_keys(&self.keys));
        let fits = |instances: &&Instances| {
            sample(model, instances).is_ok_and(|(counts, _)| counts.rows >= counts.bad_rows)
        };
        let plain = readings.iter().find(fits).unwrap_or(&readings[0]);
        let keyed = plain.clone().with_keys([KEY]);
        let has_key = || match [plain, &keyed].map(|instances| sample(model, instances)) {
            [Ok((without, _)), Ok((with, answer))] => with.rows >= without.rows && !answer[KEY].is_null(),
            _ => false,
        };
        if self.keys.is_empty() && has_key() { keyed } else { plain.clone() }
    }

    fn file(&self, kind: &str) -> PathBuf {
        self.output.join(format!("prediction.{kind}-{:05}-of-{:05}", self.shard, self.shards))
    }

    /// Results of another count of shards would pass for part of these.
    fn check_output(&self, context: &Context) -> Result<()> {
        let ending = format!("-of-{:05}", self.shards);
        match context
            .storage
            .list(&self.output)?
            .iter()
            .find(|name| name.starts_with("prediction.") && !name.ends_with(&ending))
        {
            Some(name) => {
                Err(Error::io("write in", &self.output, format!("it holds {name}, of another job"))
                    .with_hint("give a new output path"))
            }
            None => Ok(()),
        }
    }

    pub fn run(&self, context: &Context, model: &Path, signature: Option<&str>) -> Result<Predicted> {
        let (storage, mut model) =
            (&context.storage, Predictor::load_signature(context.clone(), model, signature)?);
        self.check_output(context)?;
        model.set("input.on_bad_row", "skip")?.set("input.max_bad_rows", &i64::MAX.to_string())?;
        let mut instances =
            self.instances(&model.clone().in_context(Context::default()), storage.expand(&self.inputs)?);
        instances.share = Share { first: self.shard, step: self.shards, ..Share::ALL };
        let finder = memchr::memmem::Finder::new(b"\"error\":");
        storage.put(&self.file("results"), |results| {
            storage.put(&self.file("errors_stats"), |errors| {
                model.answer_files(&instances, &mut |lines| {
                    if finder.find(lines).is_none() {
                        return results.write(lines);
                    }
                    let is_bad = |line: &&[u8]| {
                        finder.find(line).is_some()
                            && serde_json::from_slice(line).is_ok_and(|answer| is_error(&answer))
                    };
                    let (bad, good): (Vec<_>, Vec<_>) =
                        lines.split_inclusive(|&byte| byte == b'\n').partition(is_bad);
                    errors.write(&bad.concat()).and_then(|()| results.write(&good.concat()))
                })
            })
        })
    }
}
