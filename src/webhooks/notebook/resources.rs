//! Default requests and limits that Kubernetes will take.

use std::collections::BTreeMap;

use crate::k8s::{names::is_qualified_name, pod::Requirements, quantity::Quantity};

/// What a profile says of one resource.
#[derive(Clone, Copy, Debug)]
pub struct Size {
    pub default: Quantity,
    pub min: Option<Quantity>,
    pub max: Option<Quantity>,
}

/// Whether a container may ask for `amount` of a resource of this name.
pub fn is_valid(name: &str, amount: Quantity) -> bool {
    let whole = match page_size(name) {
        Some(page) => page.parse().is_ok_and(|page| amount.is_multiple_of(page)),
        None if is_extended(name) => {
            !name.starts_with("requests.") && amount.is_multiple_of(Quantity::units(1))
        }
        None => name.contains('/') || ["cpu", "memory", "ephemeral-storage"].contains(&name),
    };
    whole && amount >= Quantity::ZERO && is_qualified_name(name)
}

/// Fills in what is set neither on the container nor on the `pod`, and returns what it added.
pub fn fill(
    own: &mut Requirements,
    pod: &Requirements,
    sizes: &BTreeMap<String, Size>,
) -> Requirements {
    let mut added = Requirements::default();
    // Kubernetes refuses huge pages without one of these.
    let takes_pages = ["cpu", "memory"]
        .iter()
        .any(|&name| own.names(name) || (sizes.contains_key(name) && !pod.names(name)));
    for (name, &Size { default, .. }) in sizes {
        if pod.names(name) || (page_size(name).is_some() && !takes_pages) {
            continue;
        }
        let limit = own.limits.get(name).copied();
        // Open Data Hub's webhook adds the default request even where the limit forbids it. It may
        // have run before us, so such a request is not taken for the user's.
        let request = own.requests.get(name).copied().filter(|&request| {
            request != default || limit.is_none_or(|limit| fits(name, request, limit))
        });
        let request = request.unwrap_or_else(|| {
            let request = limit.filter(|&limit| !fits(name, default, limit)).unwrap_or(default);
            added.requests.insert(name.clone(), request);
            request
        });
        // The limit is the request, not the profile's default, as with Open Data Hub's webhook.
        if limit.is_none() {
            added.limits.insert(name.clone(), request);
        }
    }
    own.requests.extend(added.requests.clone());
    own.limits.extend(added.limits.clone());
    added.limits.extend(add_required_limits(own));
    added
}

/// A GPU request is invalid without its limit. Returns the limits that it added.
pub fn add_required_limits(own: &mut Requirements) -> BTreeMap<String, Quantity> {
    let mut required = own.requests.clone();
    required.retain(|name, _| is_exact(name) && !own.limits.contains_key(name));
    own.limits.extend(required.clone());
    required
}

/// What is wrong with the values that the user chose, which stay as they are.
pub fn objections(
    own: &Requirements,
    sizes: &BTreeMap<String, Size>,
    profile: &str,
) -> Vec<String> {
    let mut objections = Vec::new();
    for (name, Size { min, max, .. }) in sizes {
        let Some(&request) = own.requests.get(name) else { continue };
        let mut object =
            |why| objections.push(format!("The request of {request} {name} is {why}."));
        if let Some(min) = min.filter(|&min| request < min) {
            object(format!("below the minimum of {min} in {profile}"));
        }
        if let Some(max) = max.filter(|&max| request > max) {
            object(format!("above the maximum of {max} in {profile}"));
        }
        if let Some(limit) = own.limits.get(name).filter(|&&limit| !fits(name, request, limit)) {
            object(format!("not allowed with its limit of {limit}, so the pod will be refused"));
        }
    }
    objections
}

/// The extended resources, such as GPUs, of which it asks for any.
pub fn devices(own: &Requirements) -> impl Iterator<Item = &String> {
    let amounts = own.requests.iter().chain(&own.limits);
    amounts
        .filter(|(name, amount)| is_extended(name) && **amount > Quantity::ZERO)
        .map(|(name, _)| name)
}

fn fits(name: &str, request: Quantity, limit: Quantity) -> bool {
    if is_exact(name) { request == limit } else { request <= limit }
}

/// Whether a request must equal its limit.
fn is_exact(name: &str) -> bool {
    is_extended(name) || page_size(name).is_some()
}

fn is_extended(name: &str) -> bool {
    name.contains('/') && !name.contains("kubernetes.io/")
}

fn page_size(name: &str) -> Option<&str> {
    name.strip_prefix("hugepages-")
}
