//! The command as its users meet it.

mod checkpoints;
mod columns;
mod exports;
mod imported;
mod init;
mod input;
mod models;
mod platform;
mod platform_models;
mod platform_storage;
mod platform_tuning;
mod prediction;
mod real_data;
mod server;
mod serving;
mod serving_limits;
mod serving_versions;
mod skew;
mod spellings;
mod training;
mod trajectories;
mod translation;
mod warm_start;
mod world;
