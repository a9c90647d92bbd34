use prost::Message;

#[derive(Clone, PartialEq, Message)]
pub struct TreeEnsemble {
    #[prost(message, repeated, tag = "1")]
    pub trees: Vec<Tree>,
    #[prost(float, repeated, tag = "2")]
    pub weights: Vec<f32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Tree {
    #[prost(message, repeated, tag = "1")]
    pub nodes: Vec<TreeNode>,
}

/// It has one of its fields.
#[derive(Clone, PartialEq, Message)]
pub struct TreeNode {
    #[prost(message, optional, tag = "1")]
    pub leaf: Option<Leaf>,
    /// Buckets up to the value go left.
    #[prost(message, optional, tag = "2")]
    pub bucketized: Option<Split>,
    /// The value itself goes left.
    #[prost(message, optional, tag = "3")]
    pub categorical: Option<Split>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Leaf {
    #[prost(message, optional, tag = "1")]
    pub vector: Option<LeafVector>,
    #[prost(float, tag = "3")]
    pub scalar: f32,
}

#[derive(Clone, PartialEq, Message)]
pub struct LeafVector {
    #[prost(float, repeated, tag = "1")]
    pub value: Vec<f32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Split {
    #[prost(uint32, tag = "1")]
    pub feature: u32,
    #[prost(int32, tag = "2")]
    pub value: i32,
    #[prost(uint32, tag = "3")]
    pub left: u32,
    #[prost(uint32, tag = "4")]
    pub right: u32,
    #[prost(uint32, tag = "5")]
    pub dimension: u32,
}
