//! Counting the missing and the unknown values of requests.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use estimo_graph::{Tensor, TensorSpec, has_key};
use estimo_model::skew::FieldCounts;
use serde_json::Value;

/// After so many batches, one is counted only if none has been for [`PAUSE`]. That bounds the cost under load.
const ALWAYS_COUNTED: u64 = 1000;
const PAUSE: Duration = Duration::from_micros(500);
/// Of a larger tensor, no value is looked at.
const MOST_ELEMENTS: usize = 1 << 16;

pub struct Tally {
    names: Vec<String>,
    /// With the batches so far, and the time of the last.
    state: Mutex<(Vec<FieldCounts>, u64, Instant)>,
}

fn count_words(value: &Value, table: &Tensor, unknown: &mut [u64; 2]) {
    let is_known = match value {
        Value::Array(items) => return items.iter().for_each(|item| count_words(item, table, unknown)),
        Value::String(word) if !word.is_empty() => has_key(table, word),
        Value::Number(number) => has_key(table, &number.to_string()),
        _ => return,
    };
    *unknown = [unknown[0] + u64::from(!is_known), unknown[1] + 1];
}

fn is_missing(value: &Value) -> bool {
    value.as_array().map_or_else(
        || value.is_null() || value == "" || value == "NaN",
        |items| items.iter().all(is_missing),
    )
}

fn count(name: &str, value: &Value, vocabularies: &[(String, Tensor)], counts: &mut FieldCounts) {
    counts.missing = [counts.missing[0] + u64::from(is_missing(value)), counts.missing[1] + 1];
    if let Some((_, table)) = vocabularies.iter().find(|(own, _)| own == name) {
        count_words(value, table, &mut counts.unknown);
    }
}

impl Tally {
    pub fn new<'a>(names: impl Iterator<Item = &'a str>) -> Self {
        let names: Vec<String> = names.map(str::to_owned).collect();
        Self { state: Mutex::new((vec![FieldCounts::default(); names.len()], 0, Instant::now())), names }
    }

    /// Calls `add` if it is time to. No request waits for another's counting.
    pub fn sample(&self, add: impl FnOnce(&mut [FieldCounts])) {
        if let Ok((counts, batches, last)) = self.state.try_lock().as_deref_mut()
            && (*batches < ALWAYS_COUNTED || last.elapsed() >= PAUSE)
        {
            add(counts);
            (*batches, *last) = (*batches + 1, Instant::now());
        }
    }

    pub fn counts(&self) -> Vec<(String, FieldCounts)> {
        self.state
            .lock()
            .map(|state| self.names.iter().cloned().zip(state.0.clone()).collect())
            .unwrap_or_default()
    }

    /// Serialized examples are not looked into.
    pub fn count_instances(&self, instances: &[Value], vocabularies: &[(String, Tensor)]) {
        self.sample(|counts| {
            for instance in instances {
                let has_fields = self.names.iter().any(|name| instance.get(name).is_some());
                for (name, counts) in
                    self.names.iter().zip(&mut *counts).filter(|_| has_fields || self.names.len() == 1)
                {
                    count(name, if has_fields { &instance[name] } else { instance }, vocabularies, counts);
                }
            }
        });
    }

    pub fn count_tensors(&self, specs: &[TensorSpec], tensors: &[Tensor], vocabularies: &[(String, Tensor)]) {
        self.sample(|counts| {
            for (spec, tensor) in
                specs.iter().zip(tensors).filter(|(_, tensor)| tensor.count() <= MOST_ELEMENTS)
            {
                let (Some(at), mut text) =
                    (self.names.iter().position(|name| *name == spec.name), Vec::new())
                else {
                    continue;
                };
                super::write_tensor(&mut text, tensor, false);
                for row in serde_json::from_slice::<Vec<Value>>(&text).unwrap_or_default() {
                    count(&spec.name, &row, vocabularies, &mut counts[at]);
                }
            }
        });
    }
}
