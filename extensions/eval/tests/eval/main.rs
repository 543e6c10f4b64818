//! Evaluations of scripted agents.

mod agents;
mod cases;
mod common;
mod gates;
mod reports;
mod resumes;
mod running;
mod scorers;
mod statistics;
