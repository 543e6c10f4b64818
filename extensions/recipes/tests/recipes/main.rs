//! Recipes, through agents that use them.

mod common;
mod learning;
mod property;
mod runs;
mod scopes;
mod storage;
