//! The last settings for Kueue that had no mistake, which stay in force beside one.
//!
//! They are `spec.components.kueue` as its author wrote it, kept as JSON in the stack's status.

use serde::Deserialize;
use serde_json::{Value, json};

use super::stack::{KueueComponent, ManagementState, unknown_fields};

/// The status shares etcd's limit of 1.5 MiB with the spec and its managed fields.
const LONGEST: usize = 128 * 1024;

/// What to keep of a stack whose settings have no mistake. Nothing if they are too long to keep.
pub(crate) fn record(stack: &Value) -> Option<String> {
    let kueue = stack.pointer("/spec/components/kueue").filter(|kueue| kueue.is_object())?;
    Some(kueue.to_string()).filter(|text| text.len() <= LONGEST)
}

/// Nothing unless this release understands all of the record, which a later one may have written.
pub(crate) fn read(record: &str) -> Option<KueueComponent> {
    let kueue: Value = serde_json::from_str(record).ok()?;
    let settings = KueueComponent::deserialize(&kueue).ok()?;
    unknown_fields(&json!({"spec": {"components": {"kueue": kueue}}}))
        .is_empty()
        .then_some(settings)
}

/// The settings to act on in the place of `mistaken`, if `record` has any.
///
/// Whoever sets `Removed` or `Unmanaged` wants us to write less, so that counts even beside a mistake.
pub(crate) fn in_place_of(mistaken: &KueueComponent, record: &str) -> Option<KueueComponent> {
    let good = read(record).filter(|good| good.management_state != ManagementState::Removed)?;
    let management_state = match mistaken.management_state {
        ManagementState::Managed => good.management_state,
        writes_less => writes_less,
    };
    Some(KueueComponent {
        management_state,
        unknown_fields: mistaken.unknown_fields.clone(),
        ..good
    })
}

#[cfg(test)]
mod tests {
    use super::{ManagementState::*, *};

    #[test]
    fn a_mistake_never_lets_us_write_more() {
        let state = |good: &str, management_state| {
            let mistaken = KueueComponent { management_state, ..KueueComponent::default() };
            let record = json!({"managementState": good}).to_string();
            in_place_of(&mistaken, &record).map(|settings| settings.management_state)
        };

        assert_eq!(state("Managed", Managed), Some(Managed));
        assert_eq!(state("Managed", Unmanaged), Some(Unmanaged));
        assert_eq!(state("Managed", Removed), Some(Removed));
        assert_eq!(state("Unmanaged", Managed), Some(Unmanaged));
        assert_eq!(state("Removed", Managed), None);
    }

    #[test]
    fn a_record_that_is_not_wholly_understood_is_not_used() {
        for record in [r#"{"managementState":"Managed","ofALaterRelease":1}"#, r#"{"dra":7}"#, "{"]
        {
            assert_eq!(read(record), None, "{record}");
        }
    }

    #[test]
    fn settings_that_would_crowd_out_the_status_are_not_kept() {
        let with_group = |length| {
            let kueue = json!({"adminGroups": ["g".repeat(length)]});
            record(&json!({"spec": {"components": {"kueue": kueue}}}))
        };

        assert!(with_group(LONGEST / 2).is_some());
        assert_eq!(with_group(LONGEST), None);
    }
}
