//! A loaded model's way in: named inputs, a program and named outputs.

use estimo_error::Result;
use estimo_kernels::Isa;

use crate::ops::{self, ExampleFeature};
use crate::passes::fuse;
use crate::program::{Program, Run, Workspace};
use crate::{DataType, Function, Port, Tensor};

/// An input or an output.
#[derive(Clone, Debug)]
pub struct TensorSpec {
    pub name: String,
    pub dtype: DataType,
    /// -1 is an unknown size, and `None` an unknown rank.
    pub shape: Option<Vec<i64>>,
    pub batching: Batching,
}

/// How the instances of a batch make an input's tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Batching {
    /// One tensor, with a row for each.
    Stacked,
    /// Paddle's LoD: all sequences end to end, and then the offsets where each starts and the last ends.
    Sequences,
    /// Indices, values and a shape, of a list for each.
    Sparse,
}

impl Batching {
    pub fn tensors(self) -> usize {
        self as usize + 1
    }
}

/// What a model's files say of a signature.
#[derive(Clone, Debug)]
pub struct SignatureInfo {
    pub name: String,
    pub method: String,
    pub inputs: Vec<TensorSpec>,
    pub outputs: Vec<TensorSpec>,
}

/// What the graph does with a tensor that it is given.
#[derive(Clone, Debug)]
pub enum Content {
    Unused,
    /// With a value that the model knows, if it looks the input up.
    Values(Option<Tensor>),
    /// It parses serialized `tf.Example`s for these features.
    Examples(Vec<ExampleFeature>),
    /// It parses lines whose cells have these types.
    CsvLines {
        delimiter: u8,
        cells: Vec<DataType>,
    },
}

/// The last function on the way to an output, which tells what the output means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Sigmoid,
    Softmax,
    LogSoftmax,
    Other,
}

pub struct Output {
    pub tensors: Vec<Tensor>,
    /// About values that were probably meant otherwise.
    pub warnings: Vec<String>,
}

pub struct Signature {
    pub info: SignatureInfo,
    /// By input.
    pub contents: Vec<Content>,
    /// By output.
    pub links: Vec<Link>,
    /// The inputs and the features that are looked up as they stand, each with its table.
    pub vocabularies: Vec<(String, Tensor)>,
    program: Program,
}

impl Signature {
    /// `function` is simplified, and takes the tensors of the inputs in order.
    pub(crate) fn new(info: SignatureInfo, function: Function, isa: Isa) -> Result<Self> {
        let mut readers = vec![Vec::new(); function.nodes.len()];
        for (at, node) in function.nodes.iter().enumerate() {
            node.inputs.iter().for_each(|port| readers[port.node].push(at));
        }
        let mut arguments = vec![None; info.inputs.iter().map(|input| input.batching.tensors()).sum()];
        for (at, node) in function.nodes.iter().enumerate().filter(|(_, node)| node.op == "_Arg") {
            if let Some(argument) = arguments.get_mut(node.get::<usize>("index")?) {
                *argument = Some(Port { node: at, output: 0 });
            }
        }
        let (mut rest, mut vocabularies) = (&arguments[..], Vec::new());
        let contents = info.inputs.iter().map(|input| match rest.split_off(..input.batching.tensors()) {
            Some(&[Some(port)]) => content(&function, &readers, (&input.name, port), &mut vocabularies),
            Some([None]) => Content::Unused,
            _ => Content::Values(None),
        });
        let (contents, links) =
            (contents.collect(), function.results.iter().map(|&port| link(&function, port)).collect());
        Ok(Self { info, contents, links, vocabularies, program: Program::new(&fuse(function), isa)? })
    }

    /// Takes the tensors of each input in turn, and gives a tensor for each output.
    pub fn run(&self, inputs: &[Tensor], workspace: &mut Workspace) -> Result<Output> {
        let run = Run::default();
        let tensors = self.program.run(&inputs.iter().collect::<Vec<_>>(), workspace, &run)?;
        Ok(Output { tensors, warnings: run.warnings.into_inner() })
    }
}

const REARRANGING: [&str; 4] = ["Reshape", "ExpandDims", "Squeeze", "EnsureShape"];

/// Follows an input through the ops that only move its values.
fn content(
    function: &Function,
    readers: &[Vec<usize>],
    (name, input): (&str, Port),
    vocabularies: &mut Vec<(String, Tensor)>,
) -> Content {
    let (mut places, mut known, mut is_changed) = (vec![input], None, false);
    // Far enough for any serving function, and short in a graph that is built to branch.
    for _ in 0..64 {
        let Some(port) = places.pop() else { break };
        for (at, node) in readers[port.node].iter().map(|&at| (at, &function.nodes[at])) {
            let is_first = node.inputs[0] == port;
            match &*node.op {
                "LookupTableFindV2" | "LookupTableFind" if node.inputs.get(1) == Some(&port) => {
                    let table = function.constant(node.inputs[0]);
                    vocabularies
                        .extend(table.filter(|_| !is_changed).map(|table| (name.to_owned(), table.clone())));
                    known = known.or_else(|| ops::known_key(table?));
                }
                "DecodeCSV" if is_first => {
                    if let (Ok(delimiter), Ok(cells)) = (ops::csv_delimiter(node), node.get("OUT_TYPE")) {
                        return Content::CsvLines { delimiter, cells };
                    }
                }
                op if is_first && op.starts_with("Parse") => {
                    if let Ok(mut features) = ops::example_features(node, function) {
                        for feature in &mut features {
                            let values = Port { node: at, output: feature.output };
                            let mut users = readers[at].iter().map(|&user| &function.nodes[user]);
                            let lookup = users.find(|user| {
                                user.op.starts_with("LookupTableFind") && user.inputs.get(1) == Some(&values)
                            });
                            let table = lookup.and_then(|lookup| function.constant(lookup.inputs[0]));
                            vocabularies.extend(table.map(|table| (feature.name.clone(), table.clone())));
                            feature.known = table.and_then(ops::known_key);
                        }
                        return Content::Examples(features);
                    }
                }
                op if is_first && (REARRANGING.contains(&op) || op == "GatherNd" || op == "StringStrip") => {
                    is_changed |= op == "StringStrip";
                    places.push(Port { node: at, output: 0 });
                }
                "StringSplit" | "StringSplitV2" if is_first => {
                    is_changed = true;
                    places.push(Port { node: at, output: 1 });
                }
                _ => {}
            }
        }
    }
    Content::Values(known)
}

fn link(function: &Function, mut port: Port) -> Link {
    loop {
        let node = &function.nodes[port.node];
        match (&*node.op, node.inputs.first()) {
            ("Sigmoid", _) => return Link::Sigmoid,
            ("Softmax", _) => return Link::Softmax,
            ("LogSoftmax", _) => return Link::LogSoftmax,
            (op, Some(&input)) if REARRANGING.contains(&op) || op == "Cast" => port = input,
            _ => return Link::Other,
        }
    }
}
