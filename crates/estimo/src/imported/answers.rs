//! From a model's outputs to lines of JSON.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use estimo_graph::{Data, DataType, Tensor};
use serde::Serialize;
use serde_json::json;

use super::Imported;
use super::instances::{Reading, Rows};
use crate::predict::{Answered, write_error};
use crate::rows::Faults;

fn write(out: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) {
    // A vector takes every write.
    let _ = serde_json::to_writer(out, value);
}

/// Writes the elements from `first` on as nested lists. JSON has no NaN, so that is null. As on ML Engine, the
/// strings of an output whose name ends in `_bytes` are in base64.
pub fn write_elements(out: &mut Vec<u8>, tensor: &Tensor, first: usize, shape: &[usize], is_binary: bool) {
    let Some((&count, inner)) = shape.split_first() else {
        return match tensor.data() {
            Data::F32(values) => write(out, &values[first]),
            Data::F64(values) => write(out, &values[first]),
            Data::Int(values) if tensor.dtype() == DataType::Uint64 => write(out, &(values[first] as u64)),
            Data::Int(values) => write(out, &values[first]),
            Data::Bool(values) => write(out, &values[first]),
            Data::Text(texts) => match str::from_utf8(&texts[first]).ok().filter(|_| !is_binary) {
                Some(text) => write(out, text),
                None => write(out, &json!({"b64": STANDARD.encode(&texts[first])})),
            },
            Data::Object(_) => write(out, &()),
        };
    };
    out.push(b'[');
    for at in 0..count {
        out.extend((at > 0).then_some(b','));
        write_elements(out, tensor, first + at * inner.iter().product::<usize>(), inner, is_binary);
    }
    out.push(b']');
}

impl Imported {
    pub(super) fn answer(&self, mut rows: Rows, reading: &Reading) -> Answered {
        let (results, mut out) = (self.run(&mut rows, reading.skips), Vec::new());
        let open = |out: &mut Vec<u8>, name: &str| {
            write(out, name);
            out.push(b':');
        };
        for (row, keys) in rows.carried.iter().enumerate() {
            out.push(b'{');
            for (name, value) in reading.carried.iter().zip(keys) {
                open(&mut out, name);
                write(&mut out, value);
                out.push(b',');
            }
            for (at, spec) in self.signature.info.outputs.iter().enumerate() {
                if let Some((tensor, first, shape)) = results.of(row, at, spec) {
                    out.extend((at > 0).then_some(b','));
                    open(&mut out, &spec.name);
                    write_elements(&mut out, tensor, first, shape, spec.name.ends_with("_bytes"));
                }
            }
            rows.rejects.reason(row).into_iter().for_each(|reason| write_error(reason, &mut out));
            out.pop_if(|last| *last == b',');
            out.extend(b"}\n");
        }
        Answered {
            rows: rows.carried.len(),
            lines: out,
            faults: Faults::new(&rows.rejects, Vec::new()),
            warnings: self.fresh(rows.warnings),
        }
    }
}
