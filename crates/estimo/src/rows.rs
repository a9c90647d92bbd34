//! From chunks of files to encoded rows, and the account of what was wrong with them.

use std::path::PathBuf;
use std::sync::Arc;

use estimo_data::{Chunk, Field, Format, Header, Input, Kind, Rejects, Schema};
use estimo_error::{Error, Result, listed, quoted};
use estimo_kernels::Isa;
use estimo_model::encode::{Encoder, Misses};
use estimo_model::examples::Examples;
use estimo_model::spec::{ColumnKind, InputSpec, Spec};

use crate::Context;

/// How to read a spec's files. Only training insists that `input.names` means no header.
pub fn input(context: &Context, settings: &InputSpec, schema: Schema, is_training: bool) -> Input {
    let mut options = settings.text.clone();
    if !is_training && options.header == Header::Refuse {
        options.header = Header::Accept;
    }
    Input { storage: context.storage.clone(), format: Format::Detect, options, schema: Arc::new(schema) }
}

pub fn no_rows(files: &[PathBuf]) -> Error {
    let resolved = |path: &PathBuf| match path.to_str() {
        Some("-") => "standard input".to_owned(),
        _ => std::path::absolute(path).unwrap_or_else(|_| path.clone()).display().to_string(),
    };
    match files {
        [one] => Error::data(format!("{} has no rows", resolved(one))),
        _ => Error::data(format!(
            "there are no rows in {}",
            listed(&files.iter().map(resolved).collect::<Vec<_>>())
        )),
    }
}

/// What was wrong with some rows.
#[derive(Clone, Default)]
pub struct Faults {
    pub bad_rows: u64,
    pub first: Option<Error>,
    /// By column.
    misses: Vec<Misses>,
}

impl Faults {
    pub fn new(rejects: &Rejects, misses: Vec<Misses>) -> Self {
        Self { bad_rows: rejects.count() as u64, first: rejects.first().cloned(), misses }
    }

    /// Adds those of more rows of one pass, and fails if the spec does not allow so many bad ones.
    pub fn add(&mut self, more: &Faults, skip_limit: Option<u64>) -> Result<()> {
        self.bad_rows += more.bad_rows;
        self.first = self.first.take().or_else(|| more.first.clone());
        self.misses.resize_with(more.misses.len(), Misses::default);
        self.misses.iter_mut().zip(&more.misses).for_each(|(all, more)| all.merge(more));
        match (&self.first, skip_limit) {
            (Some(first), None) => Err(first.clone()),
            (Some(first), Some(limit)) if self.bad_rows > limit => {
                Err(Error::data(format!("over {limit} rows are bad; one is {}", first.message()))
                    .with_hint("mend the data, or raise `input.max_bad_rows`"))
            }
            _ => Ok(()),
        }
    }

    /// The error for a pass that gave no rows.
    pub fn nothing_usable(&self, files: &[PathBuf]) -> Error {
        self.first.clone().map_or_else(|| no_rows(files), |first| first.at("every row is bad, such as"))
    }

    pub fn warn_of_bad_rows(&self, context: &Context, data: &str) {
        if let Some(first) = &self.first {
            let rows = if self.bad_rows == 1 { "row" } else { "rows" };
            context.warn(format!(
                "skipped {} bad {rows} of {data}, such as {}",
                self.bad_rows,
                first.message()
            ));
        }
    }

    pub fn warn(&self, context: &Context, spec: &Spec, data: &str) {
        self.warn_of_bad_rows(context, data);
        for (column, misses) in spec.columns.iter().zip(&self.misses) {
            let ColumnKind::Vocabulary(vocabulary) = &column.kind else { continue };
            // A vocabulary that is cut short, or has a place for other words, is meant to miss some.
            let expects = vocabulary.oov_buckets > 0
                || vocabulary.default.is_some()
                || vocabulary.max_size.is_some()
                || vocabulary.min_count > 1;
            let share = misses.missed as f64 / misses.values as f64;
            if let Some(example) =
                misses.example.as_ref().filter(|_| share >= if expects { 0.9 } else { 0.1 })
            {
                let (name, percent) = (quoted(&column.name), 100.0 * share);
                context.warn(format!("{percent:.0}% of the values of {name} in {data} are not in its vocabulary, such as {example}"));
            }
        }
    }
}

pub struct Encoded {
    pub examples: Examples,
    pub faults: Faults,
}

pub fn encode(chunk: Chunk, encoder: &Encoder, isa: Isa) -> Encoded {
    let (batch, mut rejects) = chunk.parse(isa);
    let (examples, misses) = encoder.encode(&batch, &mut rejects);
    Encoded { examples, faults: Faults::new(&rejects, misses) }
}

/// A field that is read as it stands.
pub fn text_field(name: &str) -> Field {
    Field { name: name.to_owned(), kind: Kind::Text, split: None, has_default: false }
}
