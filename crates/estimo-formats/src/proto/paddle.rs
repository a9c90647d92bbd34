//! PaddlePaddle's program, as Fluid and 2.x store it.

use prost::Message;

#[derive(Clone, PartialEq, Message)]
pub struct Program {
    #[prost(message, repeated, tag = "1")]
    pub blocks: Vec<Block>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Block {
    #[prost(message, repeated, tag = "3")]
    pub variables: Vec<Variable>,
    #[prost(message, repeated, tag = "4")]
    pub ops: Vec<Op>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Variable {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, required, tag = "2")]
    pub kind: VariableType,
    #[prost(bool, tag = "3")]
    pub persistable: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct VariableType {
    /// Absent unless it is a tensor.
    #[prost(message, optional, tag = "3")]
    pub tensor: Option<LodTensor>,
}

#[derive(Clone, PartialEq, Message)]
pub struct LodTensor {
    #[prost(message, required, tag = "1")]
    pub description: TensorDescription,
    #[prost(int32, tag = "2")]
    pub lod_level: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct TensorDescription {
    #[prost(int32, tag = "1")]
    pub element: i32,
    #[prost(int64, repeated, packed = "false", tag = "2")]
    pub dims: Vec<i64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Op {
    #[prost(message, repeated, tag = "1")]
    pub inputs: Vec<Slot>,
    #[prost(message, repeated, tag = "2")]
    pub outputs: Vec<Slot>,
    #[prost(string, tag = "3")]
    pub name: String,
    #[prost(message, repeated, tag = "4")]
    pub attributes: Vec<Attribute>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Slot {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, repeated, tag = "2")]
    pub variables: Vec<String>,
}

/// It has one of its values, or none if it is an empty list.
#[derive(Clone, PartialEq, Message)]
pub struct Attribute {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(int32, optional, tag = "3")]
    pub int: Option<i32>,
    #[prost(float, optional, tag = "4")]
    pub float: Option<f32>,
    #[prost(bytes, optional, tag = "5")]
    pub text: Option<Vec<u8>>,
    #[prost(int32, repeated, packed = "false", tag = "6")]
    pub ints: Vec<i32>,
    #[prost(float, repeated, packed = "false", tag = "7")]
    pub floats: Vec<f32>,
    #[prost(bool, optional, tag = "10")]
    pub flag: Option<bool>,
    #[prost(bool, repeated, packed = "false", tag = "11")]
    pub flags: Vec<bool>,
    #[prost(int64, optional, tag = "13")]
    pub long: Option<i64>,
    #[prost(int64, repeated, packed = "false", tag = "15")]
    pub longs: Vec<i64>,
    #[prost(double, repeated, packed = "false", tag = "16")]
    pub doubles: Vec<f64>,
    /// The variables that hold the value, where it is computed.
    #[prost(string, optional, tag = "17")]
    pub variable: Option<String>,
    #[prost(string, repeated, tag = "18")]
    pub variables: Vec<String>,
    #[prost(double, optional, tag = "19")]
    pub double: Option<f64>,
    #[prost(message, optional, tag = "20")]
    pub scalar: Option<Scalar>,
    #[prost(message, repeated, tag = "21")]
    pub scalars: Vec<Scalar>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Scalar {
    #[prost(bool, optional, tag = "2")]
    pub flag: Option<bool>,
    #[prost(int64, optional, tag = "3")]
    pub long: Option<i64>,
    #[prost(double, optional, tag = "4")]
    pub double: Option<f64>,
}
