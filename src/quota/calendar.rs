//! The moments at which dated guarantees begin and end.

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};

use crate::api::{
    sharing::{Guarantee, Team},
    status::GuaranteeChange,
};

/// At one moment, what ends comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    Ends,
    Begins,
}

#[derive(Clone, Copy, Debug)]
pub struct Boundary<'a> {
    pub at: Timestamp,
    pub change: Change,
    pub team: &'a str,
    pub guarantee: &'a Guarantee,
}

impl Boundary<'_> {
    pub fn status(&self) -> GuaranteeChange {
        GuaranteeChange {
            at: Time(self.at),
            team: self.team.to_owned(),
            change: format!("{:?}", self.change),
            guarantee: self.guarantee.to_string(),
        }
    }
}

/// Those that are later than `now`, the earliest first.
pub fn after<'a>(teams: impl IntoIterator<Item = &'a Team>, now: Timestamp) -> Vec<Boundary<'a>> {
    let mut boundaries = Vec::new();
    for team in teams {
        for guarantee in &team.guarantees {
            for (time, change) in
                [(&guarantee.from, Change::Begins), (&guarantee.until, Change::Ends)]
            {
                if let Some(&Time(at)) = time.as_ref().filter(|time| time.0 > now) {
                    boundaries.push(Boundary { at, change, team: &team.name, guarantee });
                }
            }
        }
    }
    boundaries.sort_by_key(|boundary| (boundary.at, boundary.change, boundary.team));
    boundaries
}
