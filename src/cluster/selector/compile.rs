//! Parsing a selector, finding what it reads, and adapting it to the library.

use std::{collections::BTreeSet, sync::Mutex};

use kube_cel::cel::{
    IdedExpr,
    common::ast::{
        CallExpr, ComprehensionExpr, EntryExpr, Expr, ListExpr, LiteralValue, operators,
    },
    parser::Parser,
};

use super::{Program, or_unsupported};
use crate::text::clipped;

/// Kubernetes' own limit.
const MAX_LENGTH: usize = 10 * 1024;
const MAX_DEPTH: usize = 32;
/// Enough for the longest chain of operators. Only what is used of it takes memory.
const PARSER_STACK: usize = 256 << 20;
pub const DOMAIN_LOOKUP: &str = "@domain";

/// The parser and the interpreter both recurse without limit, so depth is limited before each.
pub(super) fn compile(text: &str) -> Result<Program, String> {
    let too_large =
        || Err(format!("it is over {MAX_LENGTH} bytes long or {MAX_DEPTH} levels deep"));
    let mut nesting = text.chars().scan(0usize, |open, c| {
        *open = (*open + usize::from("([{".contains(c))).saturating_sub(")]}".contains(c).into());
        Some(*open)
    });
    if text.len() > MAX_LENGTH || nesting.any(|open| open > MAX_DEPTH) {
        return too_large();
    }
    let parse = || {
        let parsed = Parser::new().enable_optional_syntax(true).parse(text);
        let mut expression = parsed.map_err(|errors| {
            clipped(errors.errors.first().map_or("syntax error", |error| &error.msg), 200)
        })?;
        if depth(&mut expression) > MAX_DEPTH {
            return too_large();
        }
        let mut reads = BTreeSet::new();
        let named = collect_reads(&mut expression, &mut reads);
        adapt(&mut expression);
        Ok(Program { expression, reads: named.then_some(reads), results: Mutex::default() })
    };
    std::thread::scope(|scope| {
        let parser =
            std::thread::Builder::new().stack_size(PARSER_STACK).spawn_scoped(scope, parse);
        or_unsupported(parser.map_err(|error| error.to_string())?.join())
    })
}

fn depth(node: &mut IdedExpr) -> usize {
    1 + children(node).into_iter().map(depth).max().unwrap_or(0)
}

fn children(node: &mut IdedExpr) -> Vec<&mut IdedExpr> {
    match &mut node.expr {
        Expr::Call(call) => call.target.as_deref_mut().into_iter().chain(&mut call.args).collect(),
        Expr::Select(select) => vec![&mut select.operand],
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Map(map) => {
            let entries = map.entries.iter_mut().filter_map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => Some([&mut entry.key, &mut entry.value]),
                EntryExpr::StructField(_) => None,
            });
            entries.flatten().collect()
        }
        Expr::Comprehension(each) => {
            let ComprehensionExpr { iter_range, accu_init, loop_cond, loop_step, result, .. } =
                &mut **each;
            vec![iter_range, accu_init, loop_cond, loop_step, result]
        }
        Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => Vec::new(),
    }
}

/// `parent.name`, `parent['name']` or `'name' in parent`.
fn access(node: &IdedExpr) -> Option<(&IdedExpr, &str)> {
    let (parent, key) = match &node.expr {
        Expr::Select(select) => return Some((&select.operand, &select.field)),
        Expr::Call(CallExpr { func_name, args, .. }) => match (func_name.as_str(), &args[..]) {
            (operators::INDEX, [parent, key]) | (operators::IN, [key, parent]) => (parent, key),
            _ => return None,
        },
        _ => return None,
    };
    match &key.expr {
        Expr::Literal(LiteralValue::String(name)) => Some((parent, name.inner())),
        _ => None,
    }
}

fn device_field(node: &IdedExpr) -> Option<&str> {
    let (parent, field) = access(node)?;
    matches!(&parent.expr, Expr::Ident(name) if name == "device").then_some(field)
}

fn is_domains(node: &IdedExpr) -> bool {
    matches!(device_field(node), Some("attributes" | "capacity"))
}

/// False if the expression looks at a device's properties other than by name.
fn collect_reads(node: &mut IdedExpr, reads: &mut BTreeSet<String>) -> bool {
    if let Some((domain, name)) = access(node)
        && access(domain).is_some_and(|(domains, _)| is_domains(domains))
    {
        reads.insert(name.to_owned());
        return true;
    }
    match &node.expr {
        Expr::Ident(name) => name != "device",
        _ if device_field(node).is_some() => !is_domains(node),
        _ => children(node).into_iter().all(|child| collect_reads(child, reads)),
    }
}

/// Adds two things that Kubernetes has and the library lacks: `cel.bind`, and an empty map for a
/// domain in which a device has nothing.
fn adapt(node: &mut IdedExpr) {
    children(node).into_iter().for_each(adapt);
    let Expr::Call(call) = &mut node.expr else { return };
    let of_cel =
        call.target.as_ref().is_some_and(|target| target.expr == Expr::Ident("cel".into()));
    match (call.func_name.as_str(), &mut call.args[..]) {
        (operators::INDEX, [domains, _]) if is_domains(domains) => {
            call.func_name = DOMAIN_LOOKUP.into()
        }
        ("bind", [IdedExpr { expr: Expr::Ident(variable), .. }, value, body]) if of_cel => {
            // A loop over nothing, whose accumulator is the variable.
            let nothing = IdedExpr { id: node.id, expr: Expr::List(ListExpr::new(Vec::new())) };
            node.expr = Expr::Comprehension(Box::new(ComprehensionExpr {
                iter_range: nothing.clone(),
                iter_var: "@unused".to_owned(),
                iter_var2: None,
                accu_var: std::mem::take(variable),
                accu_init: std::mem::take(value),
                loop_cond: nothing.clone(),
                loop_step: nothing,
                result: std::mem::take(body),
            }));
        }
        _ => {}
    }
}
