//! A job as people write it, to its plain form. gcloud passes a `config.yaml` on unchecked.

use std::path::Path;

use estimo::{Error, Result};
use estimo_error::{offer, quoted};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::settings::read_yaml;

/// A program's arguments and its environment must fit in what the system allows.
const MOST_TEXT: usize = 100_000;

#[derive(Clone, Copy)]
enum Kind {
    Text,
    /// An enum's value, in any letter case.
    Word,
    /// A whole number, which travels as text.
    Count,
    Flag,
    Texts,
    Duration,
    Object(&'static [(&'static str, Kind)]),
    /// It is kept as it stands.
    Any,
}

use Kind::*;

const CONFIG: Kind = Object(&[
    ("acceleratorConfig", Object(&[("count", Count), ("type", Word)])),
    ("imageUri", Text),
    ("containerCommand", Texts),
    ("containerArgs", Texts),
    ("tpuTfVersion", Text),
    ("diskConfig", Any),
]);

#[rustfmt::skip]
const TRAINING_INPUT: Kind = Object(&[
    ("packageUris", Texts), ("pythonModule", Text), ("args", Texts), ("jobDir", Text), ("region", Text),
    ("runtimeVersion", Text), ("pythonVersion", Text), ("scaleTier", Word), ("useChiefInTfConfig", Flag),
    ("masterType", Text), ("masterConfig", CONFIG),
    ("workerType", Text), ("workerCount", Count), ("workerConfig", CONFIG),
    ("parameterServerType", Text), ("parameterServerCount", Count), ("parameterServerConfig", CONFIG),
    ("evaluatorType", Text), ("evaluatorCount", Count), ("evaluatorConfig", CONFIG),
    ("scheduling", Object(&[("maxRunningTime", Duration), ("maxWaitTime", Duration), ("priority", Any)])),
    ("hyperparameters", Any), ("serviceAccount", Text), ("network", Text), ("encryptionConfig", Any), ("enableWebAccess", Flag),
    // estimo's own.
    ("spec", Text), ("specFolder", Text), ("submittedFrom", Text),
]);

const JOB: Kind =
    Object(&[("jobId", Text), ("labels", Any), ("trainingInput", TRAINING_INPUT), ("predictionInput", Any)]);

/// Of a duration such as `7200s`.
pub fn seconds(value: &Value) -> Option<f64> {
    value.as_str()?.strip_suffix('s')?.parse().ok().filter(|seconds| (0.0..=1e9).contains(seconds))
}

fn plain(value: &Value, kind: Kind, place: &str) -> Result<Value> {
    let wrong =
        |wanted: &str| Error::spec(format!("`{place}` must be {wanted}, not {}", quoted(value.to_string())));
    let text = || match value {
        Value::String(text) if !text.contains('\0') => Ok(text.clone()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err(wrong("text")),
    };
    Ok(match kind {
        Any => value.clone(),
        Text => text()?.into(),
        Word => text()?.to_uppercase().replace('-', "_").into(),
        Count => text()
            .ok()
            .and_then(|text| text.parse::<u32>().ok())
            .ok_or_else(|| wrong("a whole number"))?
            .to_string()
            .into(),
        Flag => text()
            .ok()
            .and_then(|text| text.to_lowercase().parse::<bool>().ok())
            .ok_or_else(|| wrong("true or false"))?
            .into(),
        Duration => Some(json!(format!("{}s", text()?.trim_end_matches('s'))))
            .filter(|time| seconds(time).is_some())
            .ok_or_else(|| wrong("seconds, as in `7200s`"))?,
        Texts => value
            .as_array()
            .ok_or_else(|| wrong("a list"))?
            .iter()
            .map(|item| plain(item, Text, place))
            .collect::<Result<_>>()?,
        Object(keys) => {
            let (mut members, folded) = (Map::new(), |key: &str| key.to_lowercase().replace(['_', '-'], ""));
            for (key, member) in value
                .as_object()
                .ok_or_else(|| wrong("a mapping"))?
                .iter()
                .filter(|(_, member)| !member.is_null())
            {
                let unknown = || {
                    Error::spec(format!("`{place}` has no key {}", quoted(key)))
                        .with_hint(offer(key, keys.iter().map(|(name, _)| *name)))
                };
                let (name, kind) =
                    keys.iter().find(|(name, _)| folded(name) == folded(key)).ok_or_else(unknown)?;
                members.insert(
                    (*name).to_owned(),
                    plain(member, *kind, format!("{place}.{name}").trim_start_matches("job."))?,
                );
            }
            members.into()
        }
    })
}

pub fn plain_labels(labels: &Value) -> Result<Value> {
    let labels =
        labels.as_object().filter(|labels| labels.len() <= 64 && json!(labels).to_string().len() <= 10_000);
    let labels = labels
        .ok_or_else(|| Error::spec("`labels` must be a mapping of at most 64 short names and values"))?;
    labels
        .iter()
        .map(|(name, value)| Ok((name.clone(), plain(value, Text, "labels")?)))
        .collect::<Result<Map<_, _>>>()
        .map(Into::into)
}

/// Keys in camel case, enums in capitals, and counts as text. An unknown key is refused.
pub fn plain_job(job: &Value) -> Result<Value> {
    let mut job = plain(job, JOB, "job")?;
    if let Some(labels) = job.get_mut("labels") {
        *labels = plain_labels(labels)?;
    }
    if job["trainingInput"].to_string().len() > MOST_TEXT {
        return Err(Error::spec(format!("`trainingInput` is over the limit of {MOST_TEXT} bytes")));
    }
    Ok(job)
}

/// As `TF_CONFIG` has it.
pub fn in_snake_case(value: &Value) -> Value {
    let snake = |key: &String| {
        key.chars()
            .flat_map(|letter| letter.is_uppercase().then_some('_').into_iter().chain(letter.to_lowercase()))
            .collect()
    };
    value.as_object().map_or_else(
        || value.clone(),
        |members| {
            members
                .iter()
                .map(|(key, member)| (snake(key), in_snake_case(member)))
                .collect::<Map<_, _>>()
                .into()
        },
    )
}

/// A `config.yaml`, in its plain form.
pub fn read_config(path: &Path) -> Result<Value> {
    /// Read as numbers, 1.10 and 1.1 would be one version.
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Versions {
        #[serde(alias = "training_input")]
        training_input: Option<Box<Versions>>,
        #[serde(alias = "runtime_version")]
        runtime_version: Option<String>,
        #[serde(alias = "python_version")]
        python_version: Option<String>,
    }
    let mut job = plain_job(&read_yaml::<Map<String, Value>>(path)?.into())
        .map_err(|cause| cause.at(path.display()))?;
    let Versions { runtime_version, python_version, .. } =
        *read_yaml::<Versions>(path)?.training_input.unwrap_or_default();
    for (key, version) in [("runtimeVersion", runtime_version), ("pythonVersion", python_version)] {
        version.into_iter().for_each(|version| job["trainingInput"][key] = version.into());
    }
    Ok(job)
}
