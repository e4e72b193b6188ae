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
    /// Kueue restarts anyway, so what has lingered may go.
    pub tidy: bool,
}
