//! The messages of the package `tensorflow.serving`. Those that are alike on the wire share a type.

use std::collections::BTreeMap;

use estimo_formats::proto::{BytesList, SignatureDef, TensorProto};
use prost::Message;
use prost::bytes::Bytes;

#[derive(Clone, PartialEq, Message)]
pub struct ModelSpec {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "2")]
    pub version: Option<i64>,
    #[prost(string, tag = "3")]
    pub signature_name: String,
    #[prost(string, tag = "4")]
    pub version_label: String,
}

/// The start of most requests.
#[derive(Clone, PartialEq, Message)]
pub struct Addressed {
    #[prost(message, required, tag = "1")]
    pub model_spec: ModelSpec,
}

#[derive(Clone, PartialEq, Message)]
pub struct PredictRequest {
    #[prost(message, required, tag = "1")]
    pub model_spec: ModelSpec,
    #[prost(btree_map = "string, message", tag = "2")]
    pub inputs: BTreeMap<String, TensorProto>,
    #[prost(string, repeated, tag = "3")]
    pub output_filter: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct PredictResponse {
    #[prost(btree_map = "string, message", tag = "1")]
    pub outputs: BTreeMap<String, TensorProto>,
    #[prost(message, required, tag = "2")]
    pub model_spec: ModelSpec,
}

#[derive(Clone, PartialEq, Message)]
pub struct Input {
    #[prost(message, optional, tag = "1")]
    pub example_list: Option<BytesList>,
    #[prost(message, optional, tag = "2")]
    pub example_list_with_context: Option<ExamplesWithContext>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ExamplesWithContext {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    pub examples: Vec<Bytes>,
    #[prost(bytes = "bytes", tag = "2")]
    pub context: Bytes,
}

/// To classify or to regress.
#[derive(Clone, PartialEq, Message)]
pub struct ExamplesRequest {
    #[prost(message, required, tag = "1")]
    pub model_spec: ModelSpec,
    #[prost(message, required, tag = "2")]
    pub input: Input,
}

#[derive(Clone, PartialEq, Message)]
pub struct Class {
    #[prost(string, tag = "1")]
    pub label: String,
    #[prost(float, tag = "2")]
    pub score: f32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Classes {
    #[prost(message, repeated, tag = "1")]
    pub classes: Vec<Class>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ClassificationResult {
    #[prost(message, repeated, tag = "1")]
    pub classifications: Vec<Classes>,
}

#[derive(Clone, PartialEq, Message)]
pub struct RegressionResult {
    #[prost(message, repeated, tag = "1")]
    pub regressions: Vec<f32>,
}

/// Its result is an encoded one of either kind.
#[derive(Clone, PartialEq, Message)]
pub struct ExamplesResponse {
    #[prost(bytes = "vec", optional, tag = "1")]
    pub result: Option<Vec<u8>>,
    #[prost(message, required, tag = "2")]
    pub model_spec: ModelSpec,
}

#[derive(Clone, PartialEq, Message)]
pub struct InferenceTask {
    #[prost(message, required, tag = "1")]
    pub model_spec: ModelSpec,
    #[prost(string, tag = "2")]
    pub method_name: String,
}

/// The start of a `MultiInferenceRequest`.
#[derive(Clone, PartialEq, Message)]
pub struct Tasks {
    #[prost(message, repeated, tag = "1")]
    pub tasks: Vec<InferenceTask>,
}

#[derive(Clone, PartialEq, Message)]
pub struct MultiInferenceRequest {
    #[prost(message, repeated, tag = "1")]
    pub tasks: Vec<InferenceTask>,
    #[prost(message, required, tag = "2")]
    pub input: Input,
}

#[derive(Clone, PartialEq, Message)]
pub struct InferenceResult {
    #[prost(message, required, tag = "1")]
    pub model_spec: ModelSpec,
    #[prost(bytes = "vec", optional, tag = "2")]
    pub classification_result: Option<Vec<u8>>,
    #[prost(bytes = "vec", optional, tag = "3")]
    pub regression_result: Option<Vec<u8>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct MultiInferenceResponse {
    #[prost(message, repeated, tag = "1")]
    pub results: Vec<InferenceResult>,
}

#[derive(Clone, PartialEq, Message)]
pub struct SignatureDefMap {
    #[prost(btree_map = "string, message", tag = "1")]
    pub signature_def: BTreeMap<String, SignatureDef>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Any {
    #[prost(string, tag = "1")]
    pub type_url: String,
    #[prost(bytes = "vec", tag = "2")]
    pub value: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub struct MetadataResponse {
    #[prost(message, required, tag = "1")]
    pub model_spec: ModelSpec,
    #[prost(btree_map = "string, message", tag = "2")]
    pub metadata: BTreeMap<String, Any>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Status {
    #[prost(int32, tag = "1")]
    pub error_code: i32,
    #[prost(string, tag = "2")]
    pub error_message: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct VersionStatus {
    #[prost(int64, tag = "1")]
    pub version: i64,
    #[prost(int32, tag = "2")]
    pub state: i32,
    #[prost(message, required, tag = "3")]
    pub status: Status,
}

#[derive(Clone, PartialEq, Message)]
pub struct StatusResponse {
    #[prost(message, repeated, tag = "1")]
    pub model_version_status: Vec<VersionStatus>,
}

/// Of [`VersionStatus::state`].
pub const AVAILABLE: i32 = 30;
pub const END: i32 = 50;
