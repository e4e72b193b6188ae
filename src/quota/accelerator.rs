//! Which drivers and resources are accelerators, and whose. A new vendor is one row.

use crate::api::names::MODEL_LABELS;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Vendor {
    pub flavor: &'static str,
    /// How the names of its device plugin's resources begin.
    resources: &'static [&'static str],
    /// Its DRA drivers. A class or mapping that is named after one is the vendor's too.
    pub drivers: &'static [&'static str],
}

const fn vendor(
    flavor: &'static str,
    resources: &'static [&'static str],
    drivers: &'static [&'static str],
) -> Vendor {
    Vendor { flavor, resources, drivers }
}

// A vendor's domain alone says nothing: NICs and IMEX channels are under nvidia.com too.
pub const VENDORS: &[Vendor] = &[
    vendor(
        "nvidia-gpu-flavor",
        &["nvidia.com/gpu", "nvidia.com/mig-", "mig.nvidia.com"],
        &["gpu.nvidia.com"],
    ),
    vendor(
        "amd-gpu-flavor",
        &[
            "amd.com/gpu",
            "amd.com/spx_",
            "amd.com/dpx_",
            "amd.com/tpx_",
            "amd.com/qpx_",
            "amd.com/cpx_",
        ],
        &["gpu.amd.com"],
    ),
    vendor("intel-gpu-flavor", &["habana.ai/gaudi"], &["gpu.intel.com", "gaudi.intel.com"]),
    vendor("google-gpu-flavor", &["google.com/tpu"], &["tpu.google.com"]),
    vendor("aws-gpu-flavor", &["aws.amazon.com/neuron"], &["neuron.aws.com"]),
    vendor("ibm-gpu-flavor", &["ibm.com/spyre"], &["spyre.ibm.com"]),
    vendor("example-gpu-flavor", &["example.com/gpu"], &["gpu.example.com"]),
];

impl Vendor {
    pub fn of_driver(driver: &str) -> Option<&'static Self> {
        VENDORS.iter().find(|vendor| vendor.drivers.contains(&driver))
    }

    /// The vendor of a resource, a taint key or a DeviceClass, going by its name.
    pub fn of_name(name: &str) -> Option<&'static Self> {
        let domain = name.split_once('/').map_or(name, |(domain, _)| domain);
        let under = |driver: &&str| {
            domain.strip_suffix(driver).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        };
        VENDORS.iter().find(|vendor| {
            vendor.resources.iter().any(|start| name.starts_with(start))
                || vendor.drivers.iter().any(under)
        })
    }

    /// The resource names that vendors' device plugins use whatever the model.
    pub(crate) fn usual_resources<'a>() -> impl Iterator<Item = &'a str> {
        let starts = VENDORS.iter().flat_map(|vendor| vendor.resources);
        starts.filter(|start| !start.ends_with(['-', '_'])).copied()
    }

    /// Whether it names a partition of a device, whose siblings differ from it by a character or two.
    pub(crate) fn is_partition(name: &str) -> bool {
        let mut starts = VENDORS.iter().flat_map(|vendor| vendor.resources);
        starts.any(|start| start.ends_with(['-', '_']) && name.starts_with(start))
    }

    pub fn of_flavor(flavor: &str) -> Option<&'static Self> {
        VENDORS.iter().find(|vendor| vendor.flavor == flavor)
    }
}

/// The key and value of the first model label that a node has. `own_key` is the stack's
/// `modelLabel`. With a `vendor`, other vendors' labels are passed over.
pub(crate) fn model_of<'a>(
    own_key: Option<&'a str>,
    vendor: Option<&Vendor>,
    label: impl Fn(&str) -> Option<&'a str>,
) -> Option<(&'a str, &'a str)> {
    let mut keys = model_keys(own_key, vendor);
    keys.find_map(|key| Some((key, label(key).filter(|value| !value.is_empty())?)))
}

/// The labels that [`model_of`] tries, in order.
pub(crate) fn model_keys<'a>(
    own_key: Option<&'a str>,
    vendor: Option<&Vendor>,
) -> impl Iterator<Item = &'a str> {
    let applies =
        move |of: Option<&str>| of.zip(vendor).is_none_or(|(of, vendor)| of == vendor.flavor);
    let built_in = MODEL_LABELS.into_iter().filter(move |(_, of)| applies(*of)).map(|(key, _)| key);
    own_key.into_iter().chain(built_in)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_vendors_accelerators_are_its() {
        let flavor = |name| Vendor::of_name(name).map(|vendor| vendor.flavor);
        for name in ["nvidia.com/gpu.shared", "nvidia.com/mig-1g.5gb", "vfio.gpu.nvidia.com"] {
            assert_eq!(flavor(name), Some("nvidia-gpu-flavor"), "{name}");
        }
        for mode in ["spx", "dpx", "tpx", "qpx", "cpx"] {
            let vendor = Vendor::of_name(&format!("amd.com/{mode}_nps2"));
            assert_eq!(vendor.map(|vendor| vendor.flavor), Some("amd-gpu-flavor"), "{mode}");
        }
        assert_eq!(flavor("gpu.intel.com/i915"), Some("intel-gpu-flavor"));
        for name in ["nvidia.com/hostdev", "compute-domain.nvidia.com", "egpu.amd.com", "rdma/ib"] {
            assert_eq!(flavor(name), None, "{name}");
        }
    }
}
