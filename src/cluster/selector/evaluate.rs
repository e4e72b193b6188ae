//! Showing a device to a selector.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use kube_cel::{
    KubeCelExt,
    cel::{
        Context, ExecutionError, IdedExpr, Value,
        common::ast::{CallExpr, Expr, LiteralValue},
        objects::Key,
    },
};

use super::{Input, compile::DOMAIN_LOOKUP};
use crate::{cluster::slices::PropertyValue, text::clipped};

fn domain(domains: Value, name: Arc<String>) -> Result<Value, ExecutionError> {
    let Value::Map(domains) = domains else { return Err(ExecutionError::NoSuchOverload) };
    let found = domains.map.get(&Key::String(name)).cloned();
    Ok(found.unwrap_or_else(|| HashMap::<String, Value>::new().into()))
}

pub(super) fn evaluate(expression: &IdedExpr, input: &Input) -> Result<bool, String> {
    static FUNCTIONS: LazyLock<Context<'static>> = LazyLock::new(|| {
        let mut context = Context::default().with_all();
        context.add_function(DOMAIN_LOOKUP, domain);
        context
    });
    let describe = |error: ExecutionError| clipped(&error.to_string(), 200);
    let convert = |function: &str, text: &str| {
        let literal = IdedExpr { id: 0, expr: Expr::Literal(LiteralValue::String(text.into())) };
        let call = CallExpr { func_name: function.to_owned(), target: None, args: vec![literal] };
        FUNCTIONS.resolve(&IdedExpr { id: 0, expr: Expr::Call(call) }).map_err(describe)
    };

    type Domains<'a> = HashMap<&'a str, HashMap<&'a str, Value>>;
    let (mut attributes, mut capacity) = (Domains::new(), Domains::new());
    for property in &input.properties {
        let (domain, name) =
            property.name.split_once('/').unwrap_or((&input.driver, &property.name));
        let (domains, value) = match &property.value {
            PropertyValue::Int(number) => (&mut attributes, Value::from(*number)),
            PropertyValue::Bool(flag) => (&mut attributes, Value::from(*flag)),
            PropertyValue::Text(text) => (&mut attributes, Value::from(&**text)),
            PropertyValue::Version(text) => (&mut attributes, convert("semver", text)?),
            PropertyValue::Capacity(text) => (&mut capacity, convert("quantity", text)?),
        };
        domains.entry(domain).or_default().insert(name, value);
    }
    let device: HashMap<&str, Value> = HashMap::from([
        ("driver", input.driver.as_str().into()),
        ("allowMultipleAllocations", input.shareable.into()),
        ("attributes", attributes.into()),
        ("capacity", capacity.into()),
    ]);
    let mut scope = FUNCTIONS.new_inner_scope();
    scope.add_variable_from_value("device", device);
    match scope.resolve(expression).map_err(describe)? {
        Value::Bool(picked) => Ok(picked),
        _ => Err("it does not give true or false".to_owned()),
    }
}
