//! Internal to estimo: the spec, the encoder, the canned models and their metrics.

pub mod blueprint;
pub mod checkpoint;
mod curves;
pub mod custom;
pub mod encode;
pub mod examples;
pub mod export;
pub mod folding;
mod head;
pub mod metrics;
pub mod net;
mod old_names;
pub mod outputs;
pub mod sharing;
pub mod skew;
pub mod spec;
pub mod translator;
pub mod warm_start;
pub mod word_type;
