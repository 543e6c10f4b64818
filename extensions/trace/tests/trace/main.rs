//! Traces, their views and telemetry, through the public API.

mod browser;
mod common;
mod deciders;
mod files;
mod requests;
mod resumes;
mod runs;
mod steps;
mod telemetry;
mod views;
