//! How large a signature's answers are, so that a server can refuse one before it takes the memory.

use estimo_data::CHUNK_ROWS;

use super::Entry;

/// The least that a number takes, in a tensor or as `0.0,`.
const ELEMENT_BYTES: usize = 4;
/// About what is answered between two looks at the limits.
const BYTES_AT_ONCE: usize = 4 << 20;

impl Entry {
    /// What one instance's answer takes at the least, as far as the model's shapes show.
    pub fn least_answer_bytes(&self) -> usize {
        if let Some(fused) = &self.fused {
            return fused.own.outputs.least_bytes();
        }
        let mut bytes = 0usize;
        for output in self.graph.iter().flat_map(|graph| &graph.signature().info.outputs) {
            if let Some([-1, sizes @ ..]) = output.shape.as_deref() {
                let row = sizes
                    .iter()
                    .fold(ELEMENT_BYTES, |row, size| row.saturating_mul(size.unsigned_abs() as usize));
                bytes = bytes.saturating_add(row);
            }
        }
        bytes
    }

    /// The instances to give to one call of [`Self::answer`].
    pub fn rows_at_once(&self) -> usize {
        (BYTES_AT_ONCE / self.least_answer_bytes().max(1)).clamp(1, CHUNK_ROWS)
    }
}
