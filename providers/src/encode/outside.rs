//! The adapter of a [`WireFormat`], which writes its bodies whole.

use std::sync::Arc;

use amphi_core::{Deltas, Request, Result};
use serde_json::Value;

use super::adapter::Adapter;
use super::format::WireFormat;
use super::history::Turn;
use super::options::{Options, Sampling};
use super::plan::Plan;
use crate::decode::{Decoder, Reply, ReplyWriter, Slot};

pub(super) struct Outside(pub Arc<dyn WireFormat>, pub Options);

impl Adapter for Outside {
    fn path(&self, base: &str) -> String {
        format!("{base}{}", self.0.path(&self.1.model))
    }

    fn whole_body(&self, request: &Request) -> Result<Option<Value>> {
        let (Sampling { temperature, max_tokens }, mut request) =
            (self.1.sampling.under(request)?, request.clone());
        (request.temperature, request.max_tokens) = (temperature, max_tokens);
        let mut body = self.0.encode(&self.1.model, &request)?;
        crate::json::merge(&mut body, &self.1.extra_body);
        Ok(Some(body))
    }

    // A whole body is never asked for in pieces.
    fn tool(&self, _: &str, _: &str, _: &Value) -> Value {
        Value::Null
    }

    fn message(&self, _: Turn<'_>, _: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }

    fn settings(&self, _: &Plan<'_>) -> Value {
        Value::Null
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::new(Events(self.0.clone(), None))
    }
}

struct Events(Arc<dyn WireFormat>, Option<Slot>);

impl Decoder for Events {
    fn event(&mut self, data: &str, reply: &mut Reply, deltas: &mut Deltas<'_>) -> Result<()> {
        self.0.decode(data, &mut ReplyWriter { reply, deltas, last_call: &mut self.1 })
    }
}
