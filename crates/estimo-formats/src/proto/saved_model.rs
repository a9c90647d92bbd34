use std::collections::BTreeMap;

use prost::Message;
use prost::bytes::Bytes;

use super::{DataType, GraphDef, TensorShape};

#[derive(Clone, PartialEq, Message)]
pub struct SavedModel {
    #[prost(int64, tag = "1")]
    pub schema_version: i64,
    #[prost(message, repeated, tag = "2")]
    pub meta_graphs: Vec<MetaGraph>,
}

#[derive(Clone, PartialEq, Message)]
pub struct MetaGraph {
    #[prost(message, required, tag = "1")]
    pub info: MetaInfo,
    #[prost(message, required, tag = "2")]
    pub graph: GraphDef,
    #[prost(message, optional, tag = "3")]
    pub saver: Option<Saver>,
    #[prost(btree_map = "string, message", tag = "4")]
    pub collections: BTreeMap<String, Collection>,
    #[prost(btree_map = "string, message", tag = "5")]
    pub signatures: BTreeMap<String, SignatureDef>,
    #[prost(message, repeated, tag = "6")]
    pub assets: Vec<AssetFile>,
}

#[derive(Clone, PartialEq, Message)]
pub struct MetaInfo {
    #[prost(string, repeated, tag = "4")]
    pub tags: Vec<String>,
    #[prost(string, tag = "5")]
    pub tensorflow_version: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Saver {
    #[prost(string, tag = "1")]
    pub filename_tensor_name: String,
    #[prost(string, tag = "2")]
    pub save_tensor_name: String,
    #[prost(string, tag = "3")]
    pub restore_op_name: String,
    /// 2 is tensor bundles.
    #[prost(int32, tag = "7")]
    pub version: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Collection {
    #[prost(message, optional, tag = "1")]
    pub nodes: Option<BytesList>,
    #[prost(message, optional, tag = "2")]
    pub bytes: Option<BytesList>,
    /// Each is an [`Any`].
    #[prost(message, optional, tag = "5")]
    pub any: Option<BytesList>,
}

#[derive(Clone, PartialEq, Message)]
pub struct BytesList {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    pub value: Vec<Bytes>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Any {
    #[prost(bytes = "bytes", tag = "2")]
    pub value: Bytes,
}

#[derive(Clone, PartialEq, Message)]
pub struct VariableDef {
    #[prost(string, tag = "1")]
    pub variable_name: String,
    #[prost(string, tag = "2")]
    pub initializer_name: String,
    #[prost(string, tag = "3")]
    pub snapshot_name: String,
    #[prost(bool, tag = "5")]
    pub is_resource: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct SignatureDef {
    #[prost(btree_map = "string, message", tag = "1")]
    pub inputs: BTreeMap<String, TensorInfo>,
    #[prost(btree_map = "string, message", tag = "2")]
    pub outputs: BTreeMap<String, TensorInfo>,
    #[prost(string, tag = "3")]
    pub method_name: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct TensorInfo {
    /// Empty for a sparse or a composite tensor.
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(enumeration = "DataType", tag = "2")]
    pub dtype: i32,
    #[prost(message, optional, tag = "3")]
    pub shape: Option<TensorShape>,
    #[prost(message, optional, tag = "4")]
    pub sparse: Option<SparseNames>,
}

#[derive(Clone, PartialEq, Message)]
pub struct SparseNames {
    #[prost(string, tag = "1")]
    pub values: String,
    #[prost(string, tag = "2")]
    pub indices: String,
    #[prost(string, tag = "3")]
    pub dense_shape: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct AssetFile {
    #[prost(message, required, tag = "1")]
    pub tensor: TensorInfo,
    #[prost(string, tag = "2")]
    pub filename: String,
}
