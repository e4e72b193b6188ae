//! What our Secret holds, and the next step in its renewal.
//!
//! A certificate is `next` until every API server trusts it, then `serving`, and then `previous`
//! until every replica has left it. All three are trusted, so no call fails on the way.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, SystemTime},
};

use k8s_openapi::ByteString;
use rustls::pki_types::{CertificateDer, pem::PemObject};

use super::pair::{CHAIN, Hosts, KEY, Pair};

const LIFETIME: Duration = Duration::from_hours(365 * 24);
const RENEW_BEFORE: Duration = Duration::from_hours(120 * 24);
/// Each API server learns of a new `caBundle` through a watch of its own.
pub const TIME_TO_TRUST: Duration = Duration::from_secs(10);
/// Far longer than a rollout takes, or than a replica needs to replace a dead watch.
const TIME_TO_MOVE: Duration = Duration::from_hours(1);

const NEXT_CHAIN: &str = "next.crt";
const NEXT_KEY: &str = "next.key";
const PREVIOUS: &str = "previous.crt";

/// The certificates of a `caBundle`, each as PEM.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bundle(BTreeSet<String>);

impl Bundle {
    /// Whatever is no certificate is left out.
    pub fn add(&mut self, pem: &[u8]) {
        let text = String::from_utf8_lossy(pem);
        let blocks = text.split_inclusive("-----END CERTIFICATE-----");
        let whole = blocks.filter(|block| CertificateDer::from_pem_slice(block.as_bytes()).is_ok());
        self.0.extend(whole.map(|block| format!("{}\n", block.trim())));
    }

    pub fn to_pem(&self) -> ByteString {
        ByteString(self.0.iter().flat_map(|block| block.bytes()).collect())
    }
}

#[derive(Clone, PartialEq)]
pub struct Certificates {
    pub serving: Pair,
    pub next: Option<Pair>,
    previous: Bundle,
}

/// What one replica sees, besides the Secret.
pub struct Situation<'a> {
    pub hosts: &'a Hosts,
    pub now: SystemTime,
    /// What this replica serves.
    pub served: Option<&'a Pair>,
    /// What any of our webhooks trusts.
    pub trusted: &'a Bundle,
    /// For how long all of them have trusted exactly what the Secret holds.
    pub in_step_for: Duration,
}

impl Certificates {
    /// Nothing if the Secret has no pair that can be served.
    pub fn read(data: &BTreeMap<String, ByteString>) -> Option<Self> {
        let text = |name| String::from_utf8(data.get(name)?.0.clone()).ok();
        let pair = |chain, key| {
            let pair = Pair { chain: text(chain)?, key: text(key)? };
            pair.server_config().is_ok().then_some(pair)
        };
        let mut previous = Bundle::default();
        previous.add(text(PREVIOUS).unwrap_or_default().as_bytes());
        Some(Self { serving: pair(CHAIN, KEY)?, next: pair(NEXT_CHAIN, NEXT_KEY), previous })
    }

    /// Every key of ours, with nothing for those that the Secret is not to have.
    pub fn data(&self) -> BTreeMap<&'static str, Option<ByteString>> {
        let Self { serving, next, previous } = self;
        let bytes = |text: &String| ByteString(text.clone().into_bytes());
        BTreeMap::from([
            (CHAIN, Some(bytes(&serving.chain))),
            (KEY, Some(bytes(&serving.key))),
            (NEXT_CHAIN, next.as_ref().map(|next| bytes(&next.chain))),
            (NEXT_KEY, next.as_ref().map(|next| bytes(&next.key))),
            (PREVIOUS, (!previous.0.is_empty()).then(|| previous.to_pem())),
        ])
    }

    pub fn bundle(&self) -> Bundle {
        let mut bundle = self.previous.clone();
        for pair in [&self.serving].into_iter().chain(&self.next) {
            bundle.add(pair.chain.as_bytes());
        }
        bundle
    }
}

/// What the Secret is to hold now.
pub fn step(
    stored: Option<&Certificates>,
    situation: &Situation<'_>,
) -> Result<Certificates, rcgen::Error> {
    let &Situation { hosts, now, served, trusted, in_step_for } = situation;
    let issue = || Pair::self_signed(hosts, now, LIFETIME);
    let lasts = |pair: &Pair| pair.is_valid(hosts, now) && pair.is_valid(hosts, now + RENEW_BEFORE);

    let Some(stored) = stored else {
        // Other replicas may still serve what is trusted now, even if cert-manager issued it.
        let previous = trusted.clone();
        return Ok(match served {
            // Whoever deleted the Secret may have meant to be rid of its key.
            Some(served) => {
                Certificates { serving: served.clone(), next: Some(issue()?), previous }
            }
            None => Certificates { serving: issue()?, next: None, previous },
        });
    };
    let mut wanted = stored.clone();
    match &stored.next {
        Some(next) if !lasts(next) => wanted.next = Some(issue()?),
        Some(next) if in_step_for >= TIME_TO_TRUST => {
            wanted.previous.add(stored.serving.chain.as_bytes());
            wanted.serving = next.clone();
            wanted.next = None;
        }
        Some(_) => {}
        None if !lasts(&stored.serving) => wanted.next = Some(issue()?),
        None if in_step_for >= TIME_TO_MOVE => wanted.previous = Bundle::default(),
        None => {}
    }
    Ok(wanted)
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_hours(24);
    const AT_ONCE: Duration = Duration::ZERO;

    fn hosts(host: &str) -> Hosts {
        Hosts::from([host.to_owned()])
    }

    fn day(number: u32) -> SystemTime {
        SystemTime::UNIX_EPOCH + DAY * (20_000 + number)
    }

    fn on(number: u32, stored: Option<&Certificates>, in_step_for: Duration) -> Certificates {
        let (hosts, trusted) = (&hosts("hook.a.svc"), &Bundle::default());
        step(stored, &Situation { hosts, now: day(number), served: None, trusted, in_step_for })
            .unwrap()
    }

    #[test]
    fn nothing_changes_for_two_thirds_of_a_year() {
        let first = on(0, None, AT_ONCE);

        assert!(on(244, Some(&first), DAY) == first);
        assert!(on(246, Some(&first), DAY).next.is_some());
    }

    #[test]
    fn a_certificate_is_trusted_before_it_is_served_and_for_an_hour_afterwards() {
        let first = on(0, None, AT_ONCE);

        let announced = on(300, Some(&first), DAY);
        assert!(announced.serving == first.serving);
        assert_eq!(announced.bundle().0.len(), 2);
        assert!(on(300, Some(&announced), TIME_TO_TRUST / 2) == announced);

        let switched = on(300, Some(&announced), TIME_TO_TRUST);
        assert!(Some(&switched.serving) == announced.next.as_ref());
        assert_eq!(switched.bundle(), announced.bundle());
        assert!(on(300, Some(&switched), TIME_TO_MOVE / 2) == switched);

        let done = on(300, Some(&switched), TIME_TO_MOVE);
        assert_eq!(done.bundle().to_pem().0, done.serving.chain.as_bytes());
    }

    #[test]
    fn a_certificate_for_another_name_or_one_that_has_expired_is_replaced() {
        let first = on(0, None, AT_ONCE);
        let (hosts, trusted) = (&hosts("hook.b.svc"), &Bundle::default());
        let moved = Situation { hosts, now: day(1), served: None, trusted, in_step_for: DAY };

        assert!(step(Some(&first), &moved).unwrap().next.unwrap().is_valid(hosts, day(1)));
        let forgotten = on(300, Some(&first), DAY);
        let revived = on(900, Some(&forgotten), DAY);
        assert!(revived.next != forgotten.next && revived.serving == first.serving);
    }

    #[test]
    fn without_a_secret_what_is_served_and_trusted_stays_so_until_a_new_key_takes_over() {
        let (ours, theirs) = (on(0, None, AT_ONCE).serving, on(0, None, AT_ONCE));
        let (hosts, trusted) = (&hosts("hook.a.svc"), &theirs.bundle());
        let situation =
            Situation { hosts, now: day(1), served: Some(&ours), trusted, in_step_for: AT_ONCE };

        let healed = step(None, &situation).unwrap();

        assert!(healed.serving == ours && healed.next.is_some());
        assert!(healed.bundle().0.is_superset(&trusted.0));
    }

    #[test]
    fn a_damaged_part_of_the_secret_counts_as_missing() {
        let stored = on(300, Some(&on(0, None, AT_ONCE)), DAY);
        let read_with = |name: &str, text: &str| {
            let data = stored.data().into_iter();
            let mut data: BTreeMap<_, _> =
                data.filter_map(|(name, bytes)| Some((name.to_owned(), bytes?))).collect();
            data.insert(name.to_owned(), ByteString(text.into()));
            Certificates::read(&data)
        };

        assert!(read_with(PREVIOUS, "junk").unwrap() == stored);
        assert!(read_with(NEXT_KEY, &stored.serving.key).unwrap().next.is_none());
        assert!(read_with(CHAIN, &stored.serving.chain[..100]).is_none());
    }
}
