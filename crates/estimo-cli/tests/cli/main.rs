//! The command as its users meet it.

mod checkpoints;
mod columns;
mod exports;
mod imported;
mod input;
mod models;
mod prediction;
mod real_data;
mod training;
mod trajectories;
mod warm_start;
mod world;
