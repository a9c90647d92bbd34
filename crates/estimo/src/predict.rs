//! From rows to lines of JSON.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use estimo_data::{
    Batch, CHUNK_ROWS, Chunk, Chunks, Field, Format, Header, Input, Kind, Rejects, parse_instances,
};
use estimo_error::{Error, Result, quoted};
use estimo_kernels::{Isa, Pool};
use estimo_model::encode::Encoder;
use estimo_model::net::{Network, Workspace};
use estimo_model::outputs::Outputs;
use estimo_model::spec::Spec;
use serde_json::Value;

use crate::Context;
use crate::rows::{self, Faults};

/// Files of rows to predict for. `-` is standard input.
#[derive(Clone, Debug)]
pub struct Instances {
    pub(crate) files: Vec<PathBuf>,
    format: Format,
    is_headerless: bool,
    keys: Vec<String>,
}

impl Instances {
    /// Files, folders or glob patterns like those of training. They need no label.
    pub fn files(files: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        let files = files.into_iter().map(Into::into).collect();
        Self { files, format: Format::Detect, is_headerless: false, keys: Vec::new() }
    }

    /// A JSON object on each line.
    pub fn json_lines(file: impl Into<PathBuf>) -> Self {
        Self { format: Format::JsonLines, ..Self::files([file]) }
    }

    /// `{"instances": [...]}`
    pub fn json_request(file: impl Into<PathBuf>) -> Self {
        Self { format: Format::JsonRequest, ..Self::files([file]) }
    }

    /// Rows without a header, whose fields are in the order of the training files, with or without the label.
    pub fn text_lines(file: impl Into<PathBuf>) -> Self {
        Self { is_headerless: true, ..Self::files([file]) }
    }

    /// Copies these fields from each row to its answer.
    #[must_use]
    pub fn with_keys(self, keys: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { keys: keys.into_iter().map(Into::into).collect(), ..self }
    }
}

/// How many rows had an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Predicted {
    /// The rows with a prediction.
    pub rows: u64,
    /// The rows whose line has an `error` instead, under `input.on_bad_row: skip`.
    pub bad_rows: u64,
}

pub struct Answerer {
    pub network: Network,
    pub isa: Isa,
    encoder: Encoder,
    outputs: Outputs,
    /// Each thread takes one while it works.
    idle: Mutex<Vec<(Workspace, Pool)>>,
}

/// A key's place in a batch, and the text that opens its member.
type Key = (usize, String);

impl Answerer {
    pub fn new(spec: &Spec, network: Network, isa: Isa) -> Self {
        Self {
            network,
            isa,
            encoder: Encoder::new(spec, false),
            outputs: Outputs::new(spec),
            idle: Mutex::default(),
        }
    }

    fn answer(&self, batch: &Batch, mut rejects: Rejects, keys: &[Key]) -> (Vec<u8>, Faults) {
        let (examples, misses) = self.encoder.encode(batch, &mut rejects);
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut workspace, alone) = idle().pop().unwrap_or_else(|| (Workspace::default(), Pool::single()));
        let logits = self.network.logits(&alone, &examples, &mut workspace);
        let mut logits = logits.chunks_exact((logits.len() / examples.len().max(1)).max(1));
        let (mut out, mut scratch) = (Vec::with_capacity(200 * batch.rows), Vec::new());
        for row in 0..batch.rows {
            out.push(b'{');
            for (column, opening) in keys {
                let value = batch.columns[*column].spans()[row].of(&batch.text);
                out.extend(
                    [opening.as_bytes(), if value.is_empty() { b"null" } else { value }, b","].concat(),
                );
            }
            match rejects.reason(row) {
                Some(reason) => out.extend(format!("\"error\":{}", Value::from(reason.message())).as_bytes()),
                None => self.outputs.write(logits.next().unwrap_or_default(), &mut scratch, &mut out),
            }
            out.extend(b"}\n");
        }
        idle().push((workspace, alone));
        (out, Faults::new(&rejects, misses))
    }

    pub fn answer_values(&self, instances: &[Value]) -> Result<Vec<Value>> {
        let mut answers = Vec::with_capacity(instances.len());
        for some in instances.chunks(CHUNK_ROWS) {
            let texts: Vec<String> = some.iter().map(Value::to_string).collect();
            let texts: Vec<&[u8]> = texts.iter().map(String::as_bytes).collect();
            let (batch, rejects) = parse_instances(&texts, answers.len() as u64 + 1, self.encoder.schema());
            let (lines, faults) = self.answer(&batch, rejects, &[]);
            faults.first.map_or(Ok(()), Err)?;
            answers.extend(serde_json::Deserializer::from_slice(&lines).into_iter::<Value>().flatten());
        }
        Ok(answers)
    }

    fn input(&self, context: &Context, spec: &Spec, instances: &Instances) -> Result<(Input, Vec<Key>)> {
        let (mut schema, mut keys) = (self.encoder.schema().clone(), Vec::new());
        for name in &instances.keys {
            if name == "error" || self.outputs.keys().contains(&&**name) {
                return Err(Error::spec(format!("the key {} has the name of an output", quoted(name))));
            }
            let column =
                schema.add(Field { name: name.clone(), kind: Kind::Key, split: None, has_default: false });
            schema.spare.retain(|spare| spare != name);
            keys.extend(
                Some((column, format!("{}:", Value::from(&**name)))).filter(|key| !keys.contains(key)),
            );
        }
        let mut input = Input { format: instances.format, ..rows::input(context, spec, schema, false) };
        if instances.is_headerless {
            input.options.names = input.options.names.or_else(|| spec.input.field_order.clone());
            input.options.header = Header::Accept;
        }
        Ok((input, keys))
    }

    pub fn answer_files(
        self: &Arc<Self>,
        context: &Context,
        spec: &Spec,
        instances: &Instances,
        mut write: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<Predicted> {
        let (files, pool) = (context.storage.expand(&instances.files)?, context.pool()?);
        let ((input, keys), answerer) = (self.input(context, spec, instances)?, Arc::clone(self));
        let answer = move |chunk: Result<Chunk>| -> Result<_> {
            let (batch, rejects) = chunk?.parse(answerer.isa);
            Ok((batch.rows as u64, answerer.answer(&batch, rejects, &keys)))
        };
        let (mut rows, mut faults) = (0, Faults::default());
        for answered in pool.pipeline(Chunks::new(input, files.clone()), 4 * pool.threads(), answer) {
            let (count, (lines, more)) = answered?;
            faults.add(&more, spec.input.skip_limit)?;
            write(&lines)?;
            rows += count - more.bad_rows;
            context.reading("predicting", rows)?;
        }
        if rows == 0 {
            return Err(faults.nothing_usable(&files));
        }
        faults.warn(context, spec, "the input");
        Ok(Predicted { rows, bad_rows: faults.bad_rows })
    }
}
