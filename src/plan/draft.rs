//! What the planners of the `Kueue` resource's parts share.

use super::{context::Context, legacy::translation::Translation, origins::Origins};
use crate::cluster::facts::LiveKueue;

pub struct Draft<'a> {
    pub context: &'a Context<'a>,
    /// Empty if the resource does not exist.
    pub live: &'a LiveKueue,
    pub exists: bool,
    pub origins: Origins,
    pub legacy: &'a Translation,
    /// Kueue restarts anyway, so entries whose CRD or DeviceClass has gone may be removed too.
    pub restarts: bool,
}
