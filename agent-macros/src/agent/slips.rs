//! Slips inside an agent's methods, for which the compiler's own errors point the wrong way. Each is
//! reported, and mended so that the compiler adds nothing.

use quote::ToTokens;
use syn::visit_mut::{self, VisitMut};
use syn::{
    Expr, ExprMethodCall, FnArg, Ident, ImplItem, ItemImpl, Path, PathArguments, Type, parse_quote,
};

use super::tools::Tools;
use crate::report::Report;

/// `is_called` picks the methods that the runtime calls, or whose body the macro writes.
pub fn mend(
    item: &mut ItemImpl,
    tools: &Tools,
    is_called: impl Fn(&Ident) -> bool,
    report: &mut Report,
) {
    for item in &mut item.items {
        let ImplItem::Fn(method) = item else { continue };
        if is_called(&method.sig.ident)
            && let Some(FnArg::Typed(context)) = method.sig.inputs.iter_mut().nth(1)
            && let Type::Reference(reference) = &mut *context.ty
            && let Type::Path(ty) = &mut *reference.elem
            && let Some(last) = ty.path.segments.last_mut()
            && last.arguments.is_none()
            && ["Flow", "Think", "Steps"].iter().any(|name| last.ident == name)
        {
            report.error(
                &last.ident,
                format!("write `{}<Self>`, which tells it the agent's tools and input", last.ident),
            );
            last.arguments = PathArguments::AngleBracketed(parse_quote!(<Self>));
        }
        Acts(tools).visit_block_mut(&mut method.block);
    }
}

struct Acts<'a>(&'a Tools);

impl VisitMut for Acts<'_> {
    fn visit_expr_method_call_mut(&mut self, call: &mut ExprMethodCall) {
        visit_mut::visit_expr_method_call_mut(self, call);
        let is_on_flow = matches!(&*call.receiver, Expr::Path(path) if !path.path.is_ident("self"));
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
