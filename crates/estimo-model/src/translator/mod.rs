//! The translator: a Transformer on pieces of words.

mod bleu;
mod network;
mod pieces;
mod search;

pub use bleu::Bleu;
pub use network::{Network, pair_tensors};
pub use pieces::Pieces;
pub use search::Search;

/// The fields of a row.
pub const FIELDS: [&str; 2] = ["source", "target"];
