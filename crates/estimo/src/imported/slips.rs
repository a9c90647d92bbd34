//! Refusing a key that nearly spells an optional input or feature, which would otherwise take its default.

use std::collections::{HashMap, HashSet};

use estimo_data::{Slip, Slips, folded_name};
use estimo_graph::{Content, Signature};

/// The names that a signature reads. It is made once an instance both lacks one and has another key.
pub struct Names {
    slips: Slips,
    exact: HashSet<String>,
    /// By their folded forms.
    folded: HashMap<String, String>,
}

/// The inputs that bear on the answer, and the features that are parsed.
pub fn read_names(signature: &Signature) -> impl Iterator<Item = &str> + Clone {
    let contents = signature.info.inputs.iter().zip(&signature.contents);
    contents.filter(|(_, content)| !matches!(content, Content::Unused)).flat_map(|(input, content)| {
        let features = if let Content::Examples(features) = content { &features[..] } else { &[] };
        features.iter().map(|feature| &*feature.name).chain([&*input.name])
    })
}

impl Names {
    /// `carried` are keys that mean something to the caller.
    pub fn new(signature: &Signature, carried: &[String]) -> Self {
        let inputs = signature.info.inputs.iter().map(|input| &*input.name);
        let others = inputs.chain(carried.iter().map(String::as_str));
        Self {
            slips: Slips::new(read_names(signature), others.clone()),
            exact: read_names(signature).chain(others).map(str::to_owned).collect(),
            folded: read_names(signature).map(|name| (folded_name(name), name.to_owned())).collect(),
        }
    }

    /// The first slip among an instance's keys. Other letter case is one too, unless it `is_read` as the name.
    pub fn find(&mut self, keys: &[&str], is_read: impl Fn(&str) -> bool) -> Option<Slip> {
        for key in keys.iter().filter(|key| !self.exact.contains(**key)) {
            if let Some(field) = self.folded.get(&folded_name(key)).filter(|field| !is_read(field)) {
                return Some(Slip { key: (*key).to_owned(), field: field.clone() });
            }
        }
        self.slips.find(keys)
    }
}
