//! What a job folder, a checkpoint or a spec holds.

use std::path::Path;

use estimo_data::{Field, Kind};
use estimo_error::Result;
use estimo_formats::bundle::Bundle;
use estimo_model::blueprint::Blueprint;
use estimo_model::encode::Encoder;
use estimo_model::outputs::Outputs;
use estimo_model::spec::{ColumnKind, Draft, Normalize, Spec};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::Context;
use crate::job_folder::{self, JobFolder};

/// A description of a model. What does not apply to its kind is empty.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Inspection {
    /// `job`, `checkpoint` for one with no spec beside it, or `spec`.
    pub kind: String,
    /// The spec's `model.type`.
    pub model_type: Option<String>,
    /// The steps that the model was trained for.
    pub global_step: Option<u64>,
    /// The folder's checkpoints, oldest first.
    pub checkpoints: Vec<String>,
    /// The label's field.
    pub label: Option<String>,
    /// A classifier's classes, in order.
    pub classes: Vec<String>,
    /// The fields that an instance needs.
    pub inputs: Vec<FieldInfo>,
    /// The keys of a prediction.
    pub outputs: Vec<String>,
    /// The model's variables. For a `checkpoint`, all of its tensors.
    pub variables: Vec<VariableInfo>,
    /// An instance that the model takes.
    pub example_instance: Option<Value>,
}

/// A field of the input.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FieldInfo {
    /// Its name in a header or an instance.
    pub name: String,
    /// `string`, `int64` or `float32`.
    pub dtype: String,
    /// What separates its values, if it has several.
    pub split: Option<String>,
    /// Whether an instance may leave it out.
    pub optional: bool,
}

/// A variable of a model.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct VariableInfo {
    /// TensorFlow's name for it.
    pub name: String,
    /// The type of its values.
    pub dtype: String,
    /// Its size in each dimension.
    pub shape: Vec<usize>,
}

/// Describes a job folder, a checkpoint of estimo's or TensorFlow's, or a spec file. No weights are read.
pub fn inspect(context: &Context, path: impl AsRef<Path>) -> Result<Inspection> {
    let (storage, path) = (&context.storage, path.as_ref());
    if storage.exists(path) && !storage.is_folder(path) && job_folder::as_prefix(storage, path).is_none() {
        return Ok(Inspection {
            kind: "spec".into(),
            ..describe(&Draft::from_file(storage, path)?.check(storage)?)
        });
    }
    let (folder, chosen) = JobFolder::around(storage, path)?;
    let bundle = folder.load(context, chosen.as_deref(), Ok)?;
    let names =
        folder.checkpoints()?.into_iter().filter_map(|prefix| Some(prefix.file_name()?.to_str()?.to_owned()));
    let described = match folder.spec()? {
        Some(spec) => Inspection { kind: "job".into(), ..describe(&spec) },
        None => {
            Inspection { kind: "checkpoint".into(), variables: tensors(&bundle), ..Inspection::default() }
        }
    };
    Ok(Inspection {
        global_step: Some(job_folder::global_step(&bundle)?),
        checkpoints: names.collect(),
        ..described
    })
}

fn tensors(bundle: &Bundle) -> Vec<VariableInfo> {
    let tensors = bundle.tensors().iter();
    tensors
        .map(|(name, stored)| VariableInfo {
            name: name.clone(),
            dtype: stored.dtype.name(),
            shape: stored.shape.clone(),
        })
        .collect()
}

fn describe(spec: &Spec) -> Inspection {
    let encoder = Encoder::new(spec, false);
    let (mut inputs, mut example) = (Vec::<FieldInfo>::new(), Map::new());
    for field in &encoder.schema().fields {
        if let Some(known) = inputs.iter_mut().find(|known| known.name == field.name) {
            known.optional &= field.has_default;
            continue;
        }
        let dtype = match field.kind {
            Kind::Float => "float32",
            Kind::Integer => "int64",
            Kind::Text | Kind::Key => "string",
        };
        let Field { name, split, has_default, .. } = field.clone();
        example.insert(name.clone(), example_value(spec, field));
        inputs.push(FieldInfo { name, dtype: dtype.into(), split, optional: has_default });
    }
    // Shapes are not known before the vocabularies are.
    let is_sized = spec
        .used_columns()
        .all(|at| !matches!(&spec.columns[at].kind, ColumnKind::Vocabulary(words) if words.words.is_none()));
    let variables = if is_sized { Blueprint::new(spec).variables } else { Vec::new() };
    let variables = variables.into_iter().map(|variable| VariableInfo {
        name: variable.name,
        dtype: "float32".into(),
        shape: variable.shape,
    });
    Inspection {
        model_type: Some(spec.model.type_name.clone()),
        label: Some(spec.label.field.clone()),
        classes: spec.class_names(),
        inputs,
        outputs: Outputs::new(spec).keys().into_iter().map(String::from).collect(),
        variables: variables.collect(),
        example_instance: Some(example.into()),
        ..Inspection::default()
    }
}

/// A value that the model knows, or a typical one, as far as the spec tells.
fn example_value(spec: &Spec, field: &Field) -> Value {
    let kinds = || spec.used_columns().map(|at| &spec.columns[at].kind);
    let word = kinds().find_map(|kind| match kind {
        ColumnKind::Vocabulary(words) if words.field.name == field.name => words.words.as_ref()?.first(),
        _ => None,
    });
    let number = kinds().filter_map(ColumnKind::number).find(|number| number.field == field.name);
    let mean = number.and_then(|number| match &number.normalize {
        Normalize::Known { mean, .. } => {
            Some(f64::from(if number.log1p { mean[0].exp_m1() } else { mean[0] }))
        }
        _ => None,
    });
    let value = match field.kind {
        Kind::Float => json!(mean.map_or(1.0, |mean| (mean * 10.0).round() / 10.0)),
        Kind::Integer => json!(word.and_then(|word| word.parse::<i64>().ok()).unwrap_or(0)),
        Kind::Text | Kind::Key => json!(word.map_or("text", String::as_str)),
    };
    if field.split.is_some() { json!(vec![value; number.map_or(1, |number| number.width)]) } else { value }
}
