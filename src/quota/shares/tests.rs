use super::*;

const GPU: &str = "nvidia.com/gpu";
const ONE: Quantity = Quantity::units(1);

fn amounts(counts: &[i64]) -> Vec<Quantity> {
    counts.iter().copied().map(Quantity::units).collect()
}

fn team(name: &'static str, share: &str) -> Team<'static> {
    let share = share.to_owned().try_into().unwrap();
    Team { name, share, guarantees: Vec::new() }
}

fn with_guarantee<'a>(mut team: Team<'a>, flavor: Option<&'a str>, gpus: i64) -> Team<'a> {
    team.guarantees.push(Guarantee { resource: GPU, flavor, amount: Quantity::units(gpus) });
    team
}

fn supply(flavor: &str, count: i64) -> Supply<'_> {
    let amount = Quantity::units(count);
    Supply {
        flavor,
        full_name: flavor,
        base: amount,
        available: amount,
        rounding: Rounding::Devices { lot: 1 },
    }
}

fn division(resource: &str, flavors: &[Supply<'_>], teams: &[Team<'_>]) -> Division {
    divide(resource, &flavors.iter().copied().collect(), &teams.iter().cloned().collect())
}

/// A line for each flavor, with the teams' amounts in their order.
fn quota(division: &Division) -> Vec<String> {
    let line =
        |parts: &PerTeam<Quantity>| Vec::from_iter(parts.iter().map(Quantity::to_string)).join(" ");
    division.quota.iter().map(line).collect()
}

#[test]
fn each_team_gets_its_share_of_each_flavor() {
    let teams = [team("vision", "50%"), team("speech", "25%")];

    let division = division(GPU, &[supply("a100", 8), supply("h100", 16)], &teams);

    assert_eq!(quota(&division), ["4 2", "8 4"]);
}

#[test]
fn cpu_is_rounded_down_to_a_thousandth_and_memory_to_a_byte() {
    let flavors = [Supply { rounding: Rounding::Down, ..supply("default-flavor", 10) }];
    let teams = [team("vision", "33.3333%")];

    assert_eq!(quota(&division("cpu", &flavors, &teams)), ["3333m"]);
    assert_eq!(quota(&division("memory", &flavors, &teams)), ["3"]);
}

#[test]
fn cpu_in_an_accelerator_pool_follows_the_devices_and_not_the_share() {
    let parts = amounts(&[6, 1]).into();
    let rounding = Rounding::WithDevices { parts: &parts, whole: Quantity::units(8) };
    let teams = [team("vision", "10%"), team("speech", "10%")];

    let division = division("cpu", &[Supply { rounding, ..supply("h100", 64) }], &teams);

    assert_eq!(quota(&division), ["48 8"]);
}

#[test]
fn a_guarantee_for_one_flavor_replaces_the_share_only_there() {
    let teams = [with_guarantee(team("vision", "50%"), Some("h100"), 1)];

    let division = division(GPU, &[supply("a100", 8), supply("h100", 8)], &teams);

    assert_eq!(quota(&division), ["4", "1"]);
}

#[test]
fn a_guarantee_may_name_a_flavor_with_or_without_its_topologys_suffix() {
    let flavors = [Supply { full_name: "h100-1a2b3c", ..supply("h100", 8) }];

    for name in ["h100", "h100-1a2b3c"] {
        let teams = [with_guarantee(team("vision", "0%"), Some(name), 3)];
        assert_eq!(quota(&division(GPU, &flavors, &teams)), ["3"], "{name}");
    }
}

#[test]
fn a_guarantee_without_a_flavor_is_spread_over_what_the_others_leave() {
    let teams = [
        with_guarantee(team("vision", "0%"), None, 6),
        with_guarantee(team("speech", "0%"), Some("h100"), 4),
    ];

    let division = division(GPU, &[supply("a100", 8), supply("h100", 8)], &teams);

    assert_eq!(quota(&division), ["4 0", "2 4"]);
    assert_eq!(division.cut_guarantees, []);
}

#[test]
fn guarantees_beyond_the_hardware_are_cut_in_proportion() {
    let teams = [
        with_guarantee(team("vision", "0%"), None, 12),
        with_guarantee(team("speech", "0%"), None, 4),
    ];

    let division = division(GPU, &[supply("h100", 8)], &teams);

    let cut = |team: usize, asked, given| CutGuarantee {
        team: team.into(),
        asked: Quantity::units(asked),
        given: Quantity::units(given),
    };
    assert_eq!(quota(&division), ["6 2"]);
    assert_eq!(division.cut_guarantees, [cut(0, 12, 6), cut(1, 4, 2)]);
}

#[test]
fn a_share_gives_way_to_another_teams_guarantee() {
    let teams = [with_guarantee(team("vision", "0%"), None, 6), team("speech", "50%")];

    let division = division(GPU, &[supply("h100", 8)], &teams);

    assert_eq!(quota(&division), ["6 2"]);
    assert_eq!(division.below_share, [TeamId::from(1)]);
}

#[test]
fn teams_share_no_more_than_someone_elses_default_queue_leaves() {
    let flavors = [Supply { available: Quantity::units(2), ..supply("h100", 8) }];

    let division = division(GPU, &flavors, &[team("vision", "50%")]);

    assert_eq!(quota(&division), ["2"]);
    assert_eq!(division.below_share, []);
}

#[test]
fn teams_never_get_more_than_a_flavor_has() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let flavors = ["a100", "h100"].map(|name| supply(name, random.i64(0..20)));
        let teams = ["a", "b", "c"].map(|name| {
            let team = team(name, &format!("{}%", random.u8(0..=33)));
            let flavor = [None, Some("a100"), Some("h100")][random.usize(..3)];
            if random.bool() { with_guarantee(team, flavor, random.i64(0..20)) } else { team }
        });

        let division = division(GPU, &flavors, &teams);

        for (parts, flavor) in division.quota.iter().zip(flavors) {
            assert!(parts.iter().all(|part| *part >= Quantity::ZERO), "seed {seed}");
            assert!(parts.iter().copied().sum::<Quantity>() <= flavor.available, "seed {seed}");
        }
    }
}

#[test]
fn a_spread_leaves_nothing_over_and_gives_nothing_for_no_weight() {
    assert_eq!(spread(Quantity::units(10), &amounts(&[1, 0, 1, 1]), ONE), amounts(&[3, 0, 3, 4]));
}

#[test]
fn quota_is_taken_in_proportion_to_what_is_spare_and_never_below_a_floor() {
    let floors = amounts(&[2, 2, 5]);
    let mut quota = amounts(&[8, 5, 4]);

    assert_eq!(take_above(&mut quota, &floors, Quantity::units(3), ONE), Quantity::units(3));
    assert_eq!(quota, amounts(&[6, 4, 4]));
    assert_eq!(take_above(&mut quota, &floors, Quantity::units(99), ONE), Quantity::units(6));
    assert_eq!(quota, amounts(&[2, 2, 4]));
}
