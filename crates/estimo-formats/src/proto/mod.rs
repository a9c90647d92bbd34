//! TensorFlow's messages, with its field numbers and only the fields that estimo uses.

mod bundle;
mod event;
mod tensor;

pub use bundle::*;
pub use event::*;
pub use tensor::*;
