//! `queue-steward crds`.

use std::process::ExitCode;

use super::{Failure, print};
use crate::{api::stack, client::yaml};

pub fn execute() -> Result<ExitCode, Failure> {
    print(&yaml::to_string(&stack::crd())?)?;
    Ok(ExitCode::SUCCESS)
}
