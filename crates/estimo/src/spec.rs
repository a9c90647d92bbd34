//! The spec, as callers hold it.

use std::path::Path;

use estimo_error::Result;
use estimo_model::spec::Draft;
use estimo_storage::Storage;

/// The input, the columns, the model and the settings of a run.
///
/// It is checked when it is used, so [`Spec::set`] can complete or correct it first.
///
/// ```
/// let mut spec = estimo::Spec::from_yaml("{label: y, columns: {x: numeric}, model: {type: linear_regressor}}")?;
/// assert!(spec.check().is_err());
/// spec.set("model.feature_columns", "[x]")?;
/// spec.check()?;
/// # Ok::<(), estimo::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Spec(pub(crate) Draft);

impl Spec {
    /// Reads a YAML or JSON file. Paths in it are relative to its folder.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        Draft::from_file(&Storage::default(), path.as_ref()).map(Self)
    }

    /// Reads YAML or JSON text. Paths in it are relative to the working folder.
    pub fn from_yaml(yaml: &str) -> Result<Self> {
        Draft::from_yaml(yaml, "the spec", Path::new("")).map(Self)
    }

    /// Gives a dotted key, such as `train.epochs`, a value written in YAML. `null` unsets it.
    pub fn set(&mut self, key: &str, value: &str) -> Result<&mut Self> {
        self.0.set(key, value).map(|()| self)
    }

    /// Reports the first mistake in it. No data is read.
    pub fn check(&self) -> Result<()> {
        self.0.check(&Storage::default()).map(drop)
    }
}
