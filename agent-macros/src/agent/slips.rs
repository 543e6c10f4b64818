//! Typed calls that are written wrongly, for which the compiler's own errors point the wrong way.
//! Each gives way to an error of ours, so that the compiler adds nothing.

use quote::ToTokens;
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, ExprMethodCall, Ident, ImplItem, ItemImpl, Path};

use super::model_use::flows;
use super::tools::Tools;

pub fn report(item: &mut ItemImpl, tools: &Tools) {
    for item in &mut item.items {
        if let ImplItem::Fn(method) = item {
            Acts(tools, flows(method)).visit_block_mut(&mut method.block);
        }
    }
}

struct Acts<'a>(&'a Tools, Vec<Ident>);

impl VisitMut for Acts<'_> {
    fn visit_expr_method_call_mut(&mut self, call: &mut ExprMethodCall) {
        visit_mut::visit_expr_method_call_mut(self, call);
        let is_on_flow = matches!(&*call.receiver, Expr::Path(path) if self.1.iter().any(|flow| path.path.is_ident(flow)));
        if is_on_flow
            && (call.method == "act" || call.method == "try_act")
            && let Some(argument) = call.args.first_mut()
            && let Some(name) = self.struct_meant_by(argument)
        {
            let message = format!(
                "a call is the tool's struct with its arguments in braces: write `{name} {{ ... }}`"
            );
            *argument =
                Expr::Verbatim(syn::Error::new_spanned(&argument, message).to_compile_error());
        }
    }
}

impl Acts<'_> {
    /// The struct to write, if `argument` runs a tool's function or names a method as a struct.
    fn struct_meant_by(&self, argument: &Expr) -> Option<String> {
        let text = |path: &Path| path.to_token_stream().to_string().replace(' ', "");
        let is_listed = |path: &Path| self.0.listed.iter().any(|listed| text(listed) == text(path));
        let of_method = |name: &Ident| {
            self.0
                .methods
                .iter()
                .find(|tool| tool.ident == *name && tool.args != *name)
                .map(|tool| tool.args.to_string())
        };
        match argument {
            Expr::Call(call) if let Expr::Path(function) = &*call.func => {
                is_listed(&function.path).then(|| text(&function.path))
            }
            Expr::MethodCall(call) if call.receiver.to_token_stream().to_string() == "self" => {
                of_method(&call.method)
            }
            Expr::Struct(call) if !is_listed(&call.path) => of_method(call.path.get_ident()?),
            _ => None,
        }
    }
}
