//! The departments that `sharing` keeps: what one has and uses, and the changes to it that help.

use super::{
    cause::Note,
    finding::Finding,
    fix::{Advice, Task, set_in_sharing},
};
use crate::{
    api::sharing::Department,
    explain::{
        Explainer,
        scheduler::{
            admit::Shortfall,
            quota::{FlavorResource, MemberId},
        },
    },
    k8s::quantity::Quantity,
};

/// The stack's entry for the department whose Cohort a queue is in, its place in the list, and that Cohort.
pub fn of<'a>(model: &Explainer<'a>, queue: MemberId) -> Option<(usize, &'a Department, MemberId)> {
    let cohort = model.quota[queue].parent?;
    let mut listed = model.snapshot.sharing()?.departments.iter().enumerate();
    let (place, department) =
        listed.find(|(_, department)| department.name == model.quota[cohort].name)?;
    Some((place, department, cohort))
}

pub fn use_of<'a>(
    model: &Explainer<'a>,
    queue: MemberId,
    pair: FlavorResource<'a>,
) -> Option<Note<'a>> {
    let (_, department, cohort) = of(model, queue)?;
    let (quota, used) = model.quota.of_children(cohort, pair);
    let most = model.quota.present(cohort, pair).borrowing_limit.map(|more| quota + more);
    Some(Note::Department {
        name: &department.name,
        resource: pair.resource,
        quota,
        used,
        limit: department.limit.zip(most),
    })
}

/// For a Workload that exceeds its queue: its department's limit, or another that does not lend.
pub fn in_the_way<'a>(
    model: &Explainer<'a>,
    queue: MemberId,
    finding: &Finding<'a>,
    short: &Shortfall<'a>,
) -> Option<Finding<'a>> {
    let (quota, own) = (&model.quota, of(model, queue));
    if let Some((place, Department { name, limit: Some(limit), .. }, cohort)) = own
        && quota.limited_by(queue, short.pair) == Some(cohort)
    {
        let step = set_in_sharing(
            "departments",
            (place, name),
            "limit",
            enough_for(model, queue, short.pair, short.needed)?.into(),
        );
        let noted = finding.clone().note(Note::DepartmentLimit { department: name, limit: *limit });
        return Some(noted.fix(Advice::SmallerOr(Task::RaiseDepartmentLimit), [step]));
    }
    let queues = quota.queues_under(quota.root(queue)).into_iter();
    let others = queues.filter_map(|other| of(model, quota.member(other.name())));
    let others = others.filter(|(.., cohort)| own.is_none_or(|(.., own)| own != *cohort));
    let kept = others.map(|(place, department, cohort)| {
        (quota.present(cohort, short.pair).kept(), place, &*department.name)
    });
    let (amount, place, department) = kept.max().filter(|(amount, ..)| amount.is_positive())?;
    let noted = finding.clone().note(Note::DepartmentKeeps { department, amount });
    Some(noted.fix(
        Advice::SmallerOr(Task::LendOutside { department }),
        [set_in_sharing("departments", (place, department), "lend", true.into())],
    ))
}

/// The percentage that holds `wanted`, unless that is more than everything.
pub fn enough_for<'a>(
    model: &Explainer<'a>,
    queue: MemberId,
    pair: FlavorResource<'a>,
    wanted: Quantity,
) -> Option<String> {
    let percent = (wanted.as_f64() * 100.0 / model.quota.total(queue, pair).as_f64()).ceil();
    (percent <= 100.0).then(|| format!("{percent}%"))
}
