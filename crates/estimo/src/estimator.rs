//! Internal to estimo: what Python's `Estimator` needs besides training and predicting.

use std::path::{Path, PathBuf};

use estimo_data::{Chunks, Input, Schema, Table};
use estimo_error::Result;
use estimo_formats::events::EventLog;
use estimo_graph::build::{Mode, Placeholder};
use estimo_kernels::Isa;

use crate::job_folder::JobFolder;
use crate::{Context, Spec, rows};

/// Adds an event file with one evaluation's metrics to a folder.
pub fn log_evaluation(context: &Context, folder: &Path, step: u64, metrics: &[(String, f64)]) -> Result<()> {
    let mut log = EventLog::beside_others(&context.storage, folder);
    log.scalars(step, metrics.iter().map(|(name, value)| (&**name, *value)));
    log.flush()
}

/// The inputs of the graph that a custom model's job folder keeps for a mode. Empty if it has none for that mode.
pub fn stored_inputs(context: &Context, job_dir: &Path, mode: Mode) -> Result<Vec<Placeholder>> {
    Ok(JobFolder::new(&context.storage, job_dir).graphs()?.inputs(mode).to_vec())
}

/// A field's text in the first rows of some files or of a table. Only the `input` section of `settings` counts.
pub fn first_cells(
    context: &Context,
    settings: &Spec,
    files: &[PathBuf],
    table: Option<Table>,
    field: &str,
) -> Result<Vec<String>> {
    let schema = Schema { fields: vec![rows::text_field(field)], ..Schema::default() };
    let input = Input { table, ..rows::input(context, &settings.draft.check_reading()?.0, schema, false) };
    let Some(chunk) = Chunks::new(input, context.storage.expand(files)?).next() else {
        return Ok(Vec::new());
    };
    let (batch, _) = chunk?.parse(Isa::detect()?);
    let cells = batch.columns[0].spans().iter();
    Ok(cells.map(|span| String::from_utf8_lossy(span.of(&batch.text)).into_owned()).collect())
}
