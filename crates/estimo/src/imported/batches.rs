//! Running rows together where their shapes allow it, and finding the row that makes a run fail.

use std::sync::PoisonError;

use estimo_data::Spelling;
use estimo_error::{Error, ErrorKind, Result};
use estimo_graph::{Batching, Shape, Tensor, TensorSpec, Workspace};
use itertools::Itertools;

use super::Imported;
use super::instances::Rows;
use super::values::{Elements, Given};

/// One input's values for some rows.
pub struct Column {
    batching: Batching,
    /// Whether its tensor has a dimension for the batch.
    has_batch: bool,
    /// The shape of one instance, as the model states it.
    sizes: Option<Vec<i64>>,
    elements: Elements,
    /// Each row's first element, and its shape.
    rows: Vec<(usize, Shape)>,
}

/// Whether a tensor can hold any number of instances.
fn takes_any_batch(spec: &TensorSpec) -> bool {
    spec.shape.as_ref().is_none_or(|sizes| sizes.first().is_some_and(|&size| size < 0))
}

/// The shape of one instance of an input, and whether the model's has the batch before it.
pub fn instance_shape(spec: &TensorSpec) -> (Option<Vec<i64>>, bool) {
    match (spec.batching, spec.shape.as_deref()) {
        (Batching::Sparse, _) => (Some(vec![-1]), true),
        (Batching::Stacked, Some([..=1, inner @ ..])) => (Some(inner.to_vec()), true),
        (_, sizes) => (sizes.map(<[i64]>::to_vec), sizes.is_none()),
    }
}

impl Column {
    pub fn new(spec: &TensorSpec) -> Self {
        let (sizes, has_batch) = instance_shape(spec);
        Self {
            batching: spec.batching,
            has_batch,
            sizes,
            elements: Elements::new(spec.dtype),
            rows: Vec::new(),
        }
    }

    pub fn describe(&self) -> String {
        let shape = self
            .sizes
            .as_ref()
            .filter(|sizes| !sizes.is_empty())
            .map(|sizes| format!(" of the shape {sizes:?}"));
        self.elements.dtype.name() + &shape.unwrap_or_default()
    }

    /// A flat list, or a lone value, is taken for a shape that it fills.
    fn fitted(&self, found: Shape) -> Option<Shape> {
        let Some(sizes) = &self.sizes else { return Some(found) };
        let agrees = |(&wanted, &size): (&i64, &usize)| wanted < 0 || wanted as usize == size;
        if sizes.len() == found.len() && sizes.iter().zip(&found).all(agrees) {
            return Some(found);
        }
        let (count, open) = (found.iter().product::<usize>(), sizes.iter().filter(|&&size| size < 0).count());
        let fixed = sizes
            .iter()
            .filter(|&&size| size >= 0)
            .try_fold(1usize, |product, &size| product.checked_mul(size as usize))?;
        let rest =
            count.checked_div(fixed).filter(|&rest| rest * fixed == count && (open == 1 || rest == 1))?;
        let is_flat = found.iter().filter(|&&size| size != 1).count() <= 1;
        is_flat.then(|| sizes.iter().map(|&size| if size < 0 { rest } else { size as usize }).collect())
    }

    pub fn push(&mut self, given: Given, spelling: Spelling) -> Result<()> {
        let (first, is_list) = (self.elements.len(), self.sizes.iter().flatten().any(|&size| size != 1));
        let found = self.elements.push(given, is_list, spelling)?;
        let wrong = || {
            Error::data(format!("it has the shape {:?}, but the model takes {}", &found[..], self.describe()))
        };
        self.rows.push((first, self.fitted(found.clone()).ok_or_else(wrong)?));
        Ok(())
    }

    /// A row that is rejected, or that the model does not read, has no elements.
    pub fn pad_to(&mut self, rows: usize) {
        self.rows.resize(rows, (0, Shape::from_slice(&[0])));
    }

    fn tensors(&self, rows: &[usize]) -> Result<Vec<Tensor>> {
        let (own, shape) = (rows.iter().map(|&row| &self.rows[row]), &self.rows[rows[0]].1);
        let values = self
            .elements
            .vector(own.clone().flat_map(|(first, shape)| *first..first + shape.iter().product::<usize>()))?;
        let lengths = own.map(|(_, shape)| shape.first().map_or(1, |&length| length as i64));
        Ok(match self.batching {
            Batching::Stacked => {
                vec![values.reshaped(&[&[rows.len()][..usize::from(self.has_batch)], shape].concat())?]
            }
            Batching::Sequences => {
                let offsets = [0]
                    .into_iter()
                    .chain(lengths.scan(0, |end, length| Some(*end + length).inspect(|&next| *end = next)))
                    .collect_vec();
                vec![
                    values.reshaped(
                        &[&[offsets[rows.len()] as usize], shape.get(1..).unwrap_or_default()].concat(),
                    )?,
                    Tensor::vector(offsets),
                ]
            }
            Batching::Sparse => {
                let indices = lengths
                    .clone()
                    .zip(0..)
                    .flat_map(|(length, row)| (0..length).flat_map(move |at| [row, at]))
                    .collect();
                vec![
                    Tensor::new(&[values.count(), 2], indices),
                    values,
                    Tensor::vector(vec![rows.len() as i64, lengths.max().unwrap_or(0)]),
                ]
            }
        })
    }
}

/// The outputs of the runs that some rows took.
#[derive(Default)]
pub struct Results {
    runs: Vec<Vec<Tensor>>,
    /// For each row that has an answer: its run, and its place there unless it ran alone.
    places: Vec<Option<(usize, Option<usize>)>>,
}

impl Results {
    /// An output, the place where a row's elements start in it, and their shape.
    pub fn of(&self, row: usize, output: usize, spec: &TensorSpec) -> Option<(&Tensor, usize, &[usize])> {
        let (run, place) = self.places[row]?;
        let tensor = &self.runs[run][output];
        Some(match (place, tensor.shape()) {
            (Some(place), [_, inner @ ..]) => (tensor, place * inner.iter().product::<usize>(), inner),
            (None, [1, inner @ ..]) if spec.batching == Batching::Stacked => (tensor, 0, inner),
            (_, whole) => (tensor, 0, whole),
        })
    }
}

impl Imported {
    /// Rejects the rows that the model fails on. Unless `skips`, it stops at the first.
    pub(super) fn run(&self, rows: &mut Rows, skips: bool) -> Results {
        let (info, count) = (&self.signature.info, rows.carried.len());
        let batches = info.inputs.iter().all(takes_any_batch)
            && info
                .outputs
                .iter()
                .all(|output| takes_any_batch(output) && output.batching == Batching::Stacked);
        let shapes = |row: usize| {
            let shapes = rows.columns.iter().map(move |column| (column.batching, &column.rows[row].1[..]));
            shapes.map(
                |(batching, shape)| {
                    if batching == Batching::Stacked { shape } else { shape.get(1..).unwrap_or_default() }
                },
            )
        };
        let usable = (0..count)
            .filter(|&row| !rows.rejects.contains(row))
            .sorted_by(|&a, &b| shapes(a).cmp(shapes(b)))
            .collect_vec();
        let mut waiting = usable.chunk_by(|&a, &b| batches && shapes(a).eq(shapes(b))).rev().collect_vec();

        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut workspace, mut results) =
            (idle().pop().unwrap_or_default(), Results { runs: Vec::new(), places: vec![None; count] });
        while let Some(group) = waiting.pop().filter(|_| skips || rows.rejects.count() == 0) {
            match (self.run_group(rows, group, &mut workspace), group) {
                (Ok(tensors), _)
                    if group.len() == 1
                        || tensors.iter().all(|tensor| tensor.shape().first() == Some(&group.len())) =>
                {
                    group.iter().enumerate().for_each(|(place, &row)| {
                        results.places[row] = Some((results.runs.len(), (group.len() > 1).then_some(place)))
                    });
                    results.runs.push(tensors);
                }
                (Ok(_), _) => waiting.extend(group.chunks(1).rev()),
                (Err(cause), &[row]) => rows.rejects.reject(
                    row,
                    None,
                    Error::new(ErrorKind::Data, format!("the model fails at {}", cause.message())),
                ),
                (Err(_), _) => waiting.extend(group.chunks(group.len().div_ceil(2)).rev()),
            }
        }
        idle().push(workspace);
        results
    }

    fn run_group(&self, rows: &mut Rows, group: &[usize], workspace: &mut Workspace) -> Result<Vec<Tensor>> {
        let inputs: Vec<Tensor> =
            rows.columns.iter().map(|column| column.tensors(group)).flatten_ok().try_collect()?;
        let output = self.signature.run(&inputs, workspace)?;
        rows.warnings.extend(output.warnings);
        Ok(output.tensors)
    }
}
