//! Whole devices for percentages, by Balinski and Young's quota method.
//!
//! Devices are handed out one at a time. Each goes to the party with the most weight for each device
//! that it would then have, among those that are still below their exact share. So each party gets
//! its exact share rounded down or up, and one more device never costs any party one.

use std::{cmp::Ordering, collections::BinaryHeap};

#[derive(Clone, Copy, Debug)]
pub struct Party {
    pub weight: u64,
    /// Of two parties with an equal claim, the one with the higher goes first.
    pub tie_break: u32,
}

/// A party's claim to its next device.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Claim {
    weight: u64,
    next: u64,
    tie_break: u32,
    index: usize,
}

impl Ord for Claim {
    fn cmp(&self, other: &Self) -> Ordering {
        let rank = |one: &Self, other: &Self| (one.weight * other.next, one.tie_break, one.index);
        rank(self, other).cmp(&rank(other, self))
    }
}

impl PartialOrd for Claim {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Each party's devices, handed out in lots. What is short of a whole lot goes to the party that
/// would get the next, so that a node which loses a device costs its owner only that device.
pub fn apportion_in_lots(devices: u64, lot: u64, parties: &[Party]) -> Vec<u64> {
    let (lots, rest) = (devices / lot, devices % lot);
    let whole = apportion(lots, parties);
    let with_next = if rest == 0 { whole.clone() } else { apportion(lots + 1, parties) };
    whole
        .iter()
        .zip(with_next)
        .map(|(lots, with_next)| lots * lot + (with_next - lots) * rest)
        .collect()
}

/// Each party's devices. They add up to `devices`, unless no party has any weight.
fn apportion(devices: u64, parties: &[Party]) -> Vec<u64> {
    let divisor = parties.iter().map(|party| party.weight).fold(0, gcd).max(1);
    let weights: Vec<u64> = parties.iter().map(|party| party.weight / divisor).collect();
    let whole: u64 = weights.iter().sum();
    if whole == 0 {
        return weights;
    }
    // After every `whole` devices each party has its exact share, and the order repeats.
    let (rounds, rest) = (devices / whole, devices % whole);
    let mut given = vec![0; parties.len()];
    let claim = |index: usize, had: u64| Claim {
        weight: weights[index],
        next: had + 1,
        tie_break: parties[index].tie_break,
        index,
    };
    let weighted = (0..parties.len()).filter(|&index| weights[index] > 0);
    let mut claims: BinaryHeap<Claim> = weighted.map(|index| claim(index, 0)).collect();
    // Those at their exact share, by the number of the device at which they are below it again.
    let mut waiting = BinaryHeap::<(std::cmp::Reverse<u64>, usize)>::new();
    for number in 1..=rest {
        while let Some(&(_, index)) = waiting.peek().filter(|(from, _)| from.0 <= number) {
            waiting.pop();
            claims.push(claim(index, given[index]));
        }
        let Some(Claim { index, .. }) = claims.pop() else { break };
        given[index] += 1;
        waiting.push((std::cmp::Reverse(given[index] * whole / weights[index] + 1), index));
    }
    given.iter().zip(&weights).map(|(given, weight)| given + rounds * weight).collect()
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parties(weights: &[u64]) -> Vec<Party> {
        weights.iter().map(|&weight| Party { weight, tie_break: 0 }).collect()
    }

    #[test]
    fn three_thirds_of_eight_leave_nothing_over() {
        let mut given = apportion(8, &parties(&[3333, 3333, 3333, 1]));

        given[..3].sort_unstable();
        assert_eq!(given, [2, 3, 3, 0]);
    }

    #[test]
    fn lots_add_up_and_only_one_party_has_part_of_one() {
        for seed in 0..100 {
            let mut random = fastrand::Rng::with_seed(seed);
            let weights = Vec::from_iter((0..random.usize(1..7)).map(|_| random.u64(1..500)));
            let (lot, mut before) = (random.u64(2..9), vec![0; weights.len()]);
            for devices in 0..70 {
                let given = apportion_in_lots(devices, lot, &parties(&weights));

                assert_eq!(given.iter().sum::<u64>(), devices, "seed {seed}");
                assert!(given.iter().filter(|given| *given % lot != 0).count() <= 1, "seed {seed}");
                assert!(
                    given.iter().zip(&before).all(|(now, before)| now >= before),
                    "seed {seed}"
                );
                before = given;
            }
        }
    }

    #[test]
    fn a_tie_goes_to_the_party_with_the_higher_tie_break() {
        let party = |tie_break| Party { weight: 1, tie_break };

        assert_eq!(apportion(3, &[party(9), party(1)]), [2, 1]);
        assert_eq!(apportion(3, &[party(1), party(9)]), [1, 2]);
    }

    #[test]
    fn without_any_weight_no_device_is_given() {
        assert_eq!(apportion(8, &parties(&[0, 0])), [0, 0]);
    }

    #[test]
    fn a_trillion_devices_are_not_handed_out_one_at_a_time() {
        let given = apportion(1_000_000_000_000, &parties(&[750_000, 250_000]));

        assert_eq!(given, [750_000_000_000, 250_000_000_000]);
    }

    #[test]
    fn each_gets_its_share_rounded_and_never_loses_a_device_to_growth() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let most = [4, 40, 300_000][random.usize(..3)];
            let mut weights: Vec<u64> =
                (0..random.usize(..9)).map(|_| random.u64(..most)).collect();
            weights.push(1);
            let whole: u64 = weights.iter().sum();
            let mut before = vec![0; weights.len()];
            for devices in 0..70 {
                let given = apportion(devices, &parties(&weights));

                assert_eq!(given.iter().sum::<u64>(), devices, "seed {seed}");
                for ((given, before), weight) in given.iter().zip(&before).zip(&weights) {
                    let exact = devices * weight;
                    assert!((exact / whole..=exact.div_ceil(whole)).contains(given), "seed {seed}");
                    assert!(given >= before, "seed {seed}");
                }
                before = given;
            }
        }
    }
}
