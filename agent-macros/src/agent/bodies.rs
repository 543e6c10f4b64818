//! The methods that the runtime calls: bodies, hooks, channels and knowledge.

use syn::{Attribute, FnArg, Ident, ImplItem, ImplItemFn, ReceiverKind, Signature, Type};

use crate::methods::Impl;
use crate::report::{Report, edit_distance};
use crate::{options, types};

/// What the runtime passes to a method, after `&self`.
pub struct Shape {
    /// The type behind the `&mut` that comes first, if one does.
    context: Option<&'static str>,
    /// How many parameters follow. `None` allows any number.
    more: Option<usize>,
    is_async: bool,
    example: &'static str,
}

const fn shape(context: &'static str, more: usize, example: &'static str) -> Shape {
    Shape { context: Some(context), more: Some(more), is_async: true, example }
}

pub const UNIT: Shape = Shape {
    more: None,
    ..shape("Think", 0, "(&self, cx: &mut Think<Self>) -> amphi::Result<String>;")
};
const CHANNEL: Shape =
    Shape { context: None, ..shape("", 1, "(&self, prompt: &str) -> amphi::Result<String>") };
const KNOWLEDGE: Shape = Shape {
    context: None,
    more: Some(0),
    is_async: false,
    example: "(&self, cx: &RunContext) -> String",
};
const NAMED: [(&str, Shape); 5] = [
    ("on_agent", shape("Think", 0, "(&self, cx: &mut Think<Self>) -> amphi::Result<String>")),
    ("on_workflow", shape("Flow", 0, "(&self, flow: &mut Flow<Self>) -> amphi::Result<String>")),
    (
        "observation",
        shape("Steps", 0, "(&self, steps: &mut Steps<Self>) -> amphi::Result<Option<String>>"),
    ),
    (
        "before_action",
        shape(
            "Steps",
            1,
            "(&self, steps: &mut Steps<Self>, call: &mut ToolCall) -> amphi::Result<Option<ToolOutput>>",
        ),
    ),
    (
        "after_action",
        shape(
            "Steps",
            2,
            "(&self, steps: &mut Steps<Self>, call: &ToolCall, result: &amphi::Result<ToolOutput>) -> amphi::Result<()>",
        ),
    ),
];

impl Shape {
    /// Reports the first thing about `signature` that does not fit.
    pub fn check(&self, signature: &Signature, report: &mut Report) -> bool {
        let (name, keyword) = (&signature.ident, if self.is_async { "async fn" } else { "fn" });
        let mut fail = |at: &dyn quote::ToTokens, problem: String| {
            report
                .error(at, format!("`{name}` {problem}: write `{keyword} {name}{}`", self.example));
            false
        };
        let typed: Vec<_> = signature
            .inputs
            .iter()
            .filter_map(|input| if let FnArg::Typed(typed) = input { Some(typed) } else { None })
            .collect();
        let least = usize::from(self.context.is_some());
        let is_context = |ty: &Type, wanted| matches!(types::bare(ty), Type::Reference(to) if to.mutability.is_some() && types::is_named(&to.elem, wanted));
        match signature.receiver() {
            _ if self.is_async && signature.asyncness.is_none() => {
                fail(&signature.fn_token, "must be async".into())
            }
            None => fail(name, "must take `&self`".into()),
            Some(receiver) if !matches!(receiver.kind, ReceiverKind::Reference(_, _, None)) => {
                fail(receiver, "must take `&self`, since runs share it".into())
            }
            _ if typed.len() < least
                || self.more.is_some_and(|more| typed.len() != least + more) =>
            {
                fail(&signature.inputs, "has the wrong number of parameters".into())
            }
            _ if let Some(context) = self.context
                && !is_context(&typed[0].ty, context) =>
            {
                fail(&typed[0].ty, format!("must take `&mut {context}<Self>`"))
            }
            _ if self.more.is_some() && signature.generics.type_params().next().is_some() => {
                fail(&signature.generics, "cannot be generic".into())
            }
            _ => true,
        }
    }
}

pub struct Method {
    pub ident: Ident,
    pub output: Type,
    pub conditions: Vec<Attribute>,
    pub is_async: bool,
    /// False after a mistake in its signature.
    pub is_callable: bool,
}

impl Method {
    fn new(method: &ImplItemFn, shape: &Shape, report: &mut Report) -> Self {
        Self {
            ident: method.sig.ident.clone(),
            output: types::returned(&method.sig.output),
            conditions: options::conditions(&method.attrs),
            is_async: method.sig.asyncness.is_some(),
            is_callable: shape.check(&method.sig, report),
        }
    }
}

pub struct Bodies {
    pub on_agent: Option<Method>,
    pub on_workflow: Option<Method>,
    pub observation: Option<Method>,
    pub before_action: Option<Method>,
    pub after_action: Option<Method>,
    pub channels: Vec<Method>,
    pub knowledge: Option<(Method, Sees)>,
}

/// What a `#[knowledge]` method takes.
#[derive(Clone, Copy)]
pub enum Sees {
    Nothing,
    Run,
    Record,
}

impl Bodies {
    pub fn take(block: &mut Impl, report: &mut Report) -> Self {
        let (mut channels, mut knowledge, mut plain) = (Vec::new(), None, Vec::new());
        for item in &mut block.item.items {
            let ImplItem::Fn(method) = item else { continue };
            if take_marker(method, "human_channel", report) {
                channels.push(Method::new(method, &CHANNEL, report));
            } else if take_marker(method, "knowledge", report) {
                if knowledge.replace(read_knowledge(method, report)).is_some() {
                    report.error(
                        &method.sig.ident,
                        "an agent has one `#[knowledge]` method: join the two",
                    );
                }
            } else {
                plain.push(&*method);
            }
        }

        let before = report.count();
        let [on_agent, on_workflow, observation, before_action, after_action] = NAMED.map(|(name, shape)| {
            if let Some(method) = plain.iter().find(|method| method.sig.ident == name) {
                if let Some(condition) = options::conditions(&method.attrs).first() {
                    report.error(condition, format!("`{name}` cannot be conditional: put `#[cfg]` inside it, or on the impl"));
                }
                return Some(Method::new(method, &shape, report));
            }
            let misspelt = plain.iter().find(|method| is_slip(&method.sig, name, &shape))?;
            report.error(&misspelt.sig.ident, format!("`{}` is never called; did you mean `{name}`?", misspelt.sig.ident));
            Some(Method { is_callable: false, ..Method::new(misspelt, &shape, &mut Report::default()) })
        });
        if on_agent.is_none() && on_workflow.is_none() && report.count() == before {
            let [(first, agent), (second, workflow), ..] = &NAMED;
            let message = format!(
                "this agent has no body: add `async fn {first}{}`, `async fn {second}{}`, or both",
                agent.example, workflow.example
            );
            report.error(&block.item.self_ty, message);
        }
        if let (Some((Method { ident, .. }, _)), None, Some(_)) =
            (&knowledge, &on_agent, &on_workflow)
        {
            report.error(ident, "only `on_agent` gets `#[knowledge]`, and this impl has none: put the text in the prompt of `llm`");
        }
        Self {
            on_agent,
            on_workflow,
            observation,
            before_action,
            after_action,
            channels,
            knowledge,
        }
    }
}

fn read_knowledge(method: &ImplItemFn, report: &mut Report) -> (Method, Sees) {
    let Some(FnArg::Typed(typed)) = method.sig.inputs.last() else {
        return (Method::new(method, &KNOWLEDGE, report), Sees::Nothing);
    };
    let mut read = Method::new(method, &Shape { more: Some(1), ..KNOWLEDGE }, report);
    let borrows = |name| matches!(types::bare(&typed.ty), Type::Reference(to) if to.mutability.is_none() && types::is_named(&to.elem, name));
    if read.is_callable && !borrows("RunContext") && !borrows("Record") {
        report.error(&typed.ty, "`#[knowledge]` takes `&RunContext`, `&Record<Self>` or nothing");
        read.is_callable = false;
    }
    (read, if borrows("Record") { Sees::Record } else { Sees::Run })
}

/// Whether a method has nearly this name, and the parameters that go with it.
fn is_slip(signature: &Signature, name: &str, shape: &Shape) -> bool {
    let written = signature.ident.to_string().to_lowercase();
    edit_distance(&written, name) <= 2 && shape.check(signature, &mut Report::default())
}

fn take_marker(method: &mut ImplItemFn, name: &str, report: &mut Report) -> bool {
    let markers = options::extract(&mut method.attrs, name);
    for marker in markers.iter().filter(|marker| marker.meta.require_path_only().is_err()) {
        report.error(marker, format!("`#[{name}]` takes no keys: write it alone"));
    }
    !markers.is_empty()
}
