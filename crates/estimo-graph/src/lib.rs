//! Internal to estimo: one graph form, its interpreter, and the files that it is read from and written to.
//!
//! A [`Function`] is a list of nodes with TensorFlow's ops. Importers and the builder make one, passes simplify it, and a
//! [`Signature`] runs it. Models are untrusted: every op checks its operands and the size of its result.

/// Fails with this message.
macro_rules! bail {
    ($($message:tt)*) => {
        return Err($crate::failure(format_args!($($message)*)))
    };
}

/// Fails with this message unless the condition holds.
macro_rules! ensure {
    ($holds:expr, $($message:tt)*) => {
        match $holds {
            true => {}
            false => bail!($($message)*),
        }
    };
}

#[macro_use]
mod tensor;

pub mod build;
mod defaults;
mod flow;
mod graph;
mod ops;
pub mod paddle;
mod passes;
mod program;
mod signature;
pub mod tensorflow;
mod vocabulary;

pub use defaults::InputDefault;
pub use estimo_formats::proto::DataType;
pub use graph::{Attr, Function, Node, Port};
pub use ops::{ExampleFeature, op_families};
pub use program::Workspace;
pub use signature::{Batching, Content, Link, Output, Signature, SignatureInfo, TensorSpec};
pub use tensor::{Data, Element, Shape, Tensor, Text};
pub use vocabulary::Vocabulary;

#[cold]
#[inline(never)]
fn failure(message: std::fmt::Arguments) -> estimo_error::Error {
    estimo_error::Error::model(message.to_string())
}
