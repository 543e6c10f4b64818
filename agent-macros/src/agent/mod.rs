//! `#[agent]`: from an impl to a checked model of it.

mod bodies;
mod expand;
mod model;
mod model_use;
mod slips;
mod tools;
mod unit;

use proc_macro2::TokenStream;
use quote::quote;

use self::bodies::Bodies;
use self::model::{Agent, Settings};
use self::tools::Tools;
use crate::list;
use crate::methods::Impl;
use crate::report::Report;
use crate::spans::Runtime;

pub fn expand(attribute: TokenStream, item: TokenStream) -> TokenStream {
    let mut block = match Impl::parse("agent", item) {
        Ok(block) => block,
        Err(fallback) => return fallback,
    };
    let (amphi, mut report) = (Runtime::find(), Report::default());
    let mut settings = Settings::parse(attribute, &mut report);
    let tools = Tools {
        listed: list::distinct(std::mem::take(&mut settings.listed), &mut report),
        held: std::mem::take(&mut settings.held),
        methods: block.take_tools(&mut report),
        request_human: settings.request_human.take(),
    };
    let units = unit::write_bodies(&mut block.item, &tools, &amphi, &mut report);
    slips::report(&mut block.item, &tools);
    let before = report.count();
    let bodies = Bodies::take(&mut block, &mut report);
    if report.count() == before {
        let missing = [("on_agent", &bodies.on_agent), ("on_workflow", &bodies.on_workflow)];
        if let Some((body, _)) = missing.iter().find(|(_, body)| body.is_none()) {
            for key in &settings.fallback_keys {
                report.error(
                    key,
                    format!("nothing can fall back without `{body}`: add it, or remove `{key}`"),
                );
            }
        }
    }
    for tool in
        tools.methods.iter().filter(|tool| ["resolve_step", "give_up"].contains(&&*tool.name))
    {
        report.error(
            &tool.ident,
            format!("a recovery has a `{}` tool of its own: give this one another name", tool.name),
        );
    }
    let free = tools.names(&settings.free, &amphi, &mut report);

    let agent =
        Agent { block, settings, tools, bodies, units, free, has_mistake: report.count() > 0 };
    let (item, generated) = (&agent.block.item, agent.generate(&amphi));
    quote!(#item #generated #report)
}
