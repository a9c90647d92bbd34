//! The one path from typed columns to ids and numbers, for training, evaluation and prediction alike.

mod categories;
mod learning;
mod numbers;
mod targets;

use std::sync::Arc;

pub use categories::bucket_of;
use categories::{ABSENT, IdRule, Ids};
use estimo_data::{Batch, Rejects, Schema};
pub use learning::{Learner, Tally};
use numbers::NumberReader;
pub use targets::Classes;
use targets::Targets;

use crate::examples::{Entry, Examples, LABEL, NO_ID, RowLayout, Slot, WEIGHT};
use crate::spec::{ColumnKind, Spec};

pub struct Encoder {
    schema: Schema,
    layout: Arc<RowLayout>,
    /// Each with its first word.
    numbers: Vec<(NumberReader, usize)>,
    /// By column.
    rules: Vec<Option<IdRule>>,
    targets: Option<Targets>,
}

/// How often a column's values were not in its vocabulary.
#[derive(Clone, Debug, Default)]
pub struct Misses {
    pub values: u64,
    pub missed: u64,
    pub example: Option<String>,
}

impl Misses {
    fn add(&mut self, shown: impl FnOnce() -> String) {
        self.missed += 1;
        self.example.get_or_insert_with(shown);
    }

    pub fn merge(&mut self, more: &Misses) {
        self.values += more.values;
        self.missed += more.missed;
        self.example = self.example.take().or_else(|| more.example.clone());
    }
}

impl Encoder {
    /// Its schema does not depend on what the spec has learned. Without `labelled`, labels and weights are not read.
    pub fn new(spec: &Spec, labelled: bool) -> Self {
        let (mut schema, layout) = (Schema::default(), RowLayout::new(spec));
        let (mut numbers, mut rules) = (Vec::new(), Vec::new());
        rules.resize_with(spec.columns.len(), || None);
        for at in spec.used_columns() {
            match (&spec.columns[at].kind, layout.slots[at]) {
                (ColumnKind::Numeric(number), Some(Slot::Numbers(word))) => {
                    numbers.push((NumberReader::new(number, &mut schema), word));
                }
                _ => rules[at] = IdRule::new(&spec.columns, at, spec.input.trim, &mut schema),
            }
        }
        let targets = labelled.then(|| Targets::new(spec, &mut schema));
        if !labelled {
            let unread = |name: &String| schema.fields.iter().all(|field| field.name != *name);
            let weights = targets::weight_number(spec).map(|number| number.field);
            schema.spare = [spec.label.field.clone()].into_iter().chain(weights).filter(unread).collect();
            let numbers = spec.used_columns().filter_map(|at| spec.columns[at].kind.number());
            schema.allows_empty_row = numbers.into_iter().all(|number| number.default.is_some());
        }
        Self { schema, layout: Arc::new(layout), numbers, rules, targets }
    }

    /// The fields that a batch must start with.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    pub fn layout(&self) -> &Arc<RowLayout> {
        &self.layout
    }

    /// The rows that are not rejected, and each column's misses.
    pub fn encode(&self, batch: &Batch, rejects: &mut Rejects) -> (Examples, Vec<Misses>) {
        let width = self.layout.width;
        let mut examples = Examples::new(Arc::clone(&self.layout));
        examples.words = vec![0; batch.rows * width];
        let mut put_numbers = |word: usize, values: Vec<f32>| {
            let rows = examples.words.chunks_exact_mut(width);
            match values.len() / batch.rows.max(1) {
                0 | 1 => rows.zip(values).for_each(|(row, value)| row[word] = value.to_bits()),
                count => rows.zip(values.chunks_exact(count)).for_each(|(row, values)| {
                    row[word..][..count].copy_from_slice(bytemuck::cast_slice(values));
                }),
            }
        };
        if let Some(targets) = &self.targets {
            put_numbers(LABEL, targets.labels(batch, rejects));
            put_numbers(WEIGHT, targets.weights(batch, rejects));
        }
        for (reader, word) in &self.numbers {
            put_numbers(*word, reader.read(batch, rejects));
        }

        let (ids, misses) = self.all_ids(batch, rejects);
        for (ids, slot) in ids.iter().zip(&self.layout.slots) {
            let rows = examples.words.chunks_exact_mut(width);
            match *slot {
                Some(Slot::Id(word)) => {
                    rows.zip(&ids.values)
                        .for_each(|(row, &id)| row[word] = u32::try_from(id).unwrap_or(NO_ID));
                }
                Some(Slot::List(word)) => {
                    for (number, row) in rows.enumerate() {
                        let start = examples.entries.len();
                        examples.entries.extend(ids.range(number).filter_map(|at| {
                            let weight = ids.weights.as_ref().map_or(1.0, |weights| weights[at]);
                            Some(Entry { id: ids.values[at].try_into().ok()?, weight })
                        }));
                        (row[word], row[word + 1]) = (start as u32, (examples.entries.len() - start) as u32);
                    }
                }
                _ => {}
            }
        }
        if rejects.count() > 0 {
            let all = std::mem::replace(&mut examples, Examples::new(Arc::clone(&self.layout)));
            (0..batch.rows).filter(|&row| !rejects.contains(row)).for_each(|row| examples.push(&all, row));
        }
        (examples, misses)
    }

    fn all_ids(&self, batch: &Batch, rejects: &mut Rejects) -> (Vec<Ids>, Vec<Misses>) {
        let (mut ids, mut misses) =
            (Vec::with_capacity(self.rules.len()), vec![Misses::default(); self.rules.len()]);
        for (rule, misses) in self.rules.iter().zip(&mut misses) {
            ids.push(rule.as_ref().map(|rule| rule.ids(batch, &ids, rejects, misses)).unwrap_or_default());
        }
        (ids, misses)
    }

    /// Each row's ids in a categorical column that the model uses, as TensorFlow gives them: -1 is unknown.
    pub fn ids(&self, column: usize, batch: &Batch, rejects: &mut Rejects) -> Vec<Vec<i64>> {
        let ids = self.all_ids(batch, rejects).0.swap_remove(column);
        let present = |row| ids.values[ids.range(row)].iter().copied().filter(|&id| id != ABSENT).collect();
        (0..batch.rows).map(present).collect()
    }
}
