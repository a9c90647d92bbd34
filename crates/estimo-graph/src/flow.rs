//! Where values go in a function.

use std::collections::BTreeSet;

use crate::{Function, Node, Port};

/// They read only their operand's shape.
pub const MEASURING: [&str; 2] = ["Shape", "Size"];

/// By node: whether its values, or any that are computed from them, reach a node that `is_goal`.
pub fn reaches(function: &Function, is_goal: impl Fn(&Node) -> bool) -> Vec<bool> {
    let mut reaches = vec![false; function.nodes.len()];
    for (at, node) in function.nodes.iter().enumerate().rev() {
        if MEASURING.contains(&&*node.op) || !reaches[at] && !is_goal(node) {
            continue;
        }
        for operand in &node.inputs {
            // A stored graph may be damaged.
            if let Some(flag) = reaches.get_mut(operand.node) {
                *flag = true;
            }
        }
    }
    reaches
}

/// The nodes that compute one value, as a function of their own. `None` if they are over `most`, or in a branch.
pub fn part_for(function: &Function, value: Port, most: usize) -> Option<Function> {
    let mut needed = BTreeSet::from([value.node]);
    let mut waiting = vec![value.node];
    while let Some(at) = waiting.pop() {
        let node = &function.nodes[at];
        if needed.len() > most || !node.gates.is_empty() {
            return None;
        }
        waiting.extend(node.inputs.iter().map(|port| port.node).filter(|&source| needed.insert(source)));
    }
    let needed = Vec::from_iter(needed);
    let moved = |port: &Port| Port { node: needed.partition_point(|&at| at < port.node), ..*port };
    let nodes = needed.iter().map(|&at| &function.nodes[at]).map(|node| Node {
        inputs: node.inputs.iter().map(moved).collect(),
        after: Vec::new(),
        ..node.clone()
    });
    Some(Function { nodes: nodes.collect(), results: vec![moved(&value)], effects: Vec::new() })
}
