use queue_steward::k8s::quantity::Quantity;
use serde_json::{Map, Value, json};

use crate::support::{
    control_plane::ControlPlane,
    objects::{self, object},
};

/// The server answers with its own spelling of what it read. Rounding happens only while
/// reading, so ours is right if both spellings read the same.
#[tokio::test]
async fn quantities_are_read_as_the_api_server_reads_them() {
    let plane = ControlPlane::start().await;
    let mut random = fastrand::Rng::with_seed(7);
    let suffixes =
        ["", "n", "u", "m", "k", "M", "G", "T", "Ki", "Mi", "Gi", "Ti", "e3", "E-4", "e+2", "e-12"];
    let mut spellings = Vec::from(
        ["0", "+1", ".5", "5.", "007", "1E", "7Ei", "9Ei", "1.1Pi", "0.0000000001Ki", "1e18"]
            .map(String::from),
    );
    spellings.extend((0..400).map(|_| {
        let fraction: String = (0..random.usize(0..14)).map(|_| random.digit(10)).collect();
        format!("{}.{fraction}{}", random.u32(..100_000), random.choice(suffixes).unwrap())
    }));
    // A volume's size limit is one of the few quantities that the server does not round further.
    let pod = |limits: &[String]| {
        let volume =
            |(index, limit)| json!({"name": format!("v{index}"), "emptyDir": {"sizeLimit": limit}});
        let mut template = objects::pod_template();
        template["spec"]["volumes"] = limits.iter().enumerate().map(volume).collect();
        object(
            ("v1", "PodTemplate"),
            "default/sizes",
            Value::Object(Map::from_iter([("template".into(), template)])),
        )
    };

    let stored = plane.try_create_as("admin", &pod(&spellings)).await.unwrap();

    let volumes = stored["template"]["spec"]["volumes"].as_array().unwrap();
    assert_eq!(volumes.len(), spellings.len());
    for (spelling, volume) in spellings.iter().zip(volumes) {
        let theirs = volume["emptyDir"]["sizeLimit"].as_str().unwrap();
        assert_eq!(
            spelling.parse::<Quantity>().unwrap(),
            theirs.parse().unwrap(),
            "{spelling} is {theirs}"
        );
    }
    for bad in ["1K", "1gi", "1.2.3", "1e", "1e1.5", "--1", "1 Gi", "0x10"] {
        let refused = plane.try_create_as("admin", &pod(&[bad.to_owned()])).await.unwrap_err();
        assert_eq!(refused.code(), Some(400), "{bad}");
        assert!(bad.parse::<Quantity>().is_err(), "{bad}");
    }
}
