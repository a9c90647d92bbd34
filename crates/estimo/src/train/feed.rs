//! Batches for training, encoded ahead on idle threads and kept for later epochs if they fit.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use estimo_data::Index;
use estimo_error::Result;
use estimo_kernels::{Isa, Pipeline, Pool};
use estimo_model::encode::Encoder;
use estimo_model::examples::Examples;
use estimo_model::spec::Spec;

use super::order::{self, Position, Shuffle};
use crate::rows::{self, Encoded, Faults};

pub struct Feed {
    chunks: Pipeline<Result<Arc<Encoded>>>,
    plan: Plan,
    position: Position,
    /// The count of chunks in each window of this epoch.
    sizes: Vec<usize>,
    window: Vec<Arc<Encoded>>,
    /// The window's rows in their order, each as its chunk there and its row in that.
    rows: Vec<(u32, u32)>,
    skip_limit: Option<u64>,
    /// Of this epoch so far.
    pub faults: Faults,
}

#[derive(Clone, Copy)]
struct Plan {
    chunks: usize,
    /// An epoch that was begun in an earlier run, and its shuffling.
    begun: Option<(u64, Option<Shuffle>)>,
    shuffle: Option<Shuffle>,
}

impl Plan {
    fn shuffle(&self, epoch: u64) -> Option<Shuffle> {
        self.begun.filter(|&(begun, _)| begun == epoch).map_or(self.shuffle, |(_, shuffle)| shuffle)
    }

    fn windows(&self, epoch: u64) -> Vec<Vec<usize>> {
        order::windows(self.chunks, self.shuffle(epoch), epoch)
    }
}

struct Loader {
    index: Arc<Index>,
    encoder: Arc<Encoder>,
    isa: Isa,
    /// By chunk. Empty if nothing is kept.
    kept: Vec<OnceLock<Arc<Encoded>>>,
    room: AtomicU64,
}

impl Loader {
    fn load(&self, number: usize) -> Result<Arc<Encoded>> {
        let place = self.kept.get(number);
        if let Some(kept) = place.and_then(OnceLock::get) {
            return Ok(Arc::clone(kept));
        }
        let encoded = Arc::new(rows::encode(self.index.read(number)?, &self.encoder, self.isa));
        let take = |room: u64| room.checked_sub(encoded.examples.bytes() as u64);
        if let Some(place) =
            place.filter(|_| self.room.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).is_ok())
        {
            place.get_or_init(|| Arc::clone(&encoded));
        }
        Ok(encoded)
    }
}

/// What a feed reads.
pub struct Source<'a> {
    pub index: &'a Arc<Index>,
    pub encoder: &'a Arc<Encoder>,
    pub isa: Isa,
    /// Whether some rows will be read again.
    pub repeats: bool,
}

impl Feed {
    /// `begun` is the shuffling of the epoch that `position` lies in, unless it starts one.
    pub fn new(pool: &Pool, source: Source, spec: &Spec, position: Position, begun: Option<Shuffle>) -> Self {
        let Source { index, encoder, isa, repeats } = source;
        let plan = Plan {
            chunks: index.chunks(),
            begun: (!position.starts_epoch()).then_some((position.epoch, begun)),
            shuffle: spec.train.shuffle_rows.map(|rows| Shuffle { seed: spec.train.seed, rows }),
        };
        // All or nothing, so that memory does not grow with data that is too large anyway.
        let keeps = repeats
            && index.rows().saturating_mul(4 * encoder.layout().width as u64) <= spec.train.cache_bytes;
        let loader = Loader {
            index: Arc::clone(index),
            encoder: Arc::clone(encoder),
            isa,
            kept: vec![OnceLock::new(); if keeps { plan.chunks } else { 0 }],
            room: spec.train.cache_bytes.into(),
        };
        let epochs = position.epoch..spec.train.epochs.unwrap_or(u64::MAX);
        let numbers = epochs.flat_map(move |epoch| plan.windows(epoch)).skip(position.window).flatten();
        // A whole window is encoded while the one before it trains.
        let depth = plan.shuffle.map_or(0, Shuffle::chunks).min(plan.chunks) + 8 * pool.threads();
        Self {
            chunks: pool.pipeline(numbers, depth, move |number| loader.load(number)),
            plan,
            position,
            sizes: Vec::new(),
            window: Vec::new(),
            rows: Vec::new(),
            skip_limit: spec.input.skip_limit,
            faults: Faults::default(),
        }
    }

    /// Where the next batch starts, and the shuffling of that epoch.
    pub fn position(&self) -> (Position, Option<Shuffle>) {
        (self.position, self.plan.shuffle(self.position.epoch))
    }

    /// Fills `batch`, and returns whether it ends an epoch. Only then may it be short or empty.
    pub fn next(&mut self, size: usize, batch: &mut Examples) -> Result<bool> {
        const AHEAD: usize = 12;
        batch.clear();
        while batch.len() < size {
            if self.window.is_empty() {
                self.open_window()?;
            }
            let rows = &self.rows[self.position.row.min(self.rows.len())..];
            let count = rows.len().min(size - batch.len());
            for (at, &(chunk, row)) in rows[..count].iter().enumerate() {
                if let Some(&(chunk, row)) = rows.get(at + AHEAD) {
                    self.window[chunk as usize].examples.prefetch(row as usize);
                }
                batch.push(&self.window[chunk as usize].examples, row as usize);
            }
            self.position.row += count;
            if count == rows.len() {
                self.window.clear();
                (self.position.window, self.position.row) = (self.position.window + 1, 0);
                if self.position.window >= self.sizes.len() {
                    self.position = Position { epoch: self.position.epoch + 1, ..Position::default() };
                    self.sizes.clear();
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn open_window(&mut self) -> Result<()> {
        if self.sizes.is_empty() {
            self.sizes = self.plan.windows(self.position.epoch).iter().map(Vec::len).collect();
        }
        self.rows.clear();
        let size = self.sizes.get(self.position.window).copied().unwrap_or_default();
        for (number, encoded) in (0..).zip(self.chunks.by_ref().take(size)) {
            let encoded = encoded?;
            self.faults.add(&encoded.faults, self.skip_limit)?;
            self.rows.extend((0..encoded.examples.len() as u32).map(|row| (number, row)));
            self.window.push(encoded);
        }
        if let Some(shuffle) = self.plan.shuffle(self.position.epoch) {
            shuffle.mix(self.position, &mut self.rows);
        }
        Ok(())
    }
}
