//! Whole days, in UTC. A time is in seconds since 1970.

use k8s_openapi::jiff::{Timestamp, civil::Date, tz::Offset};

use crate::api::sharing::Per;

pub const DAY: u64 = 86_400;

/// `until` is the first second that is not in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period {
    pub from: u64,
    pub until: u64,
}

pub fn seconds(time: Timestamp) -> u64 {
    time.as_second().try_into().unwrap_or_default()
}

pub fn now() -> u64 {
    seconds(Timestamp::now())
}

pub fn timestamp(seconds: u64) -> Timestamp {
    i64::try_from(seconds)
        .ok()
        .and_then(|seconds| Timestamp::from_second(seconds).ok())
        .unwrap_or(Timestamp::MAX)
}

pub fn date(time: u64) -> Date {
    Offset::UTC.to_datetime(timestamp(time)).date()
}

pub fn start_of(date: Date) -> u64 {
    Offset::UTC.to_timestamp(date.into()).map_or(0, seconds)
}

impl Period {
    /// The day, week or month that `time` is in.
    pub(crate) fn around(time: u64, per: Per) -> Self {
        let today = date(time);
        let (days_before, days) = match per {
            Per::Day => (0, 1),
            Per::Week => (today.weekday().to_monday_zero_offset(), 7),
            Per::Month => (today.day() - 1, today.days_in_month()),
        };
        let from = start_of(today).saturating_sub(u64::from(days_before.unsigned_abs()) * DAY);
        Self { from, until: from + u64::from(days.unsigned_abs()) * DAY }
    }

    /// Such as `2027-01`.
    pub fn month(text: &str) -> Result<Self, String> {
        let first: Date = format!("{text}-01")
            .parse()
            .map_err(|_| format!("{text:?} is not a month such as 2027-01"))?;
        Ok(Self::around(start_of(first), Per::Month))
    }

    /// Widened to whole days. Without `from` it is this month, and without `to` it lasts through today.
    pub fn between(from: Option<&str>, to: Option<&str>, now: u64) -> Result<Self, String> {
        let Some(from) = from else {
            return match to {
                None => Ok(Self::around(now, Per::Month)),
                Some(_) => Err("a period that has an end needs a beginning too".to_owned()),
            };
        };
        let (begins, ends) =
            (parse_time(from)?, to.map(parse_time).transpose()?.unwrap_or(now + 1));
        if ends <= begins {
            return Err(format!(
                "the period must end after it begins, and {} is not after {from}",
                to.unwrap_or("now")
            ));
        }
        Ok(Self { from: begins - begins % DAY, until: ends.next_multiple_of(DAY) })
    }

    pub fn contains(self, time: u64) -> bool {
        (self.from..self.until).contains(&time)
    }

    pub fn length(self) -> u64 {
        self.until.saturating_sub(self.from)
    }

    /// Nothing if they do not meet.
    pub fn within(self, other: Self) -> Option<Self> {
        let common = Self { from: self.from.max(other.from), until: self.until.min(other.until) };
        (common.length() > 0).then_some(common)
    }
}

fn parse_time(text: &str) -> Result<u64, String> {
    let day = || text.parse::<Date>().ok().filter(|day| day.to_string() == text).map(start_of);
    let time = text.parse().ok().map(seconds).or_else(day);
    time.ok_or_else(|| {
        format!("{text:?} is not a day such as 2027-01-15, nor a time such as 2027-01-15T00:00:00Z")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn days(period: Period) -> String {
        format!("{} {}", date(period.from), date(period.until))
    }

    #[test]
    fn a_week_begins_on_monday_and_a_month_has_its_own_length() {
        let sunday = parse_time("2028-02-06T23:59:59Z").unwrap();

        let periods =
            [Per::Day, Per::Week, Per::Month].map(|per| days(Period::around(sunday, per)));

        assert_eq!(
            periods,
            ["2028-02-06 2028-02-07", "2028-01-31 2028-02-07", "2028-02-01 2028-03-01"]
        );
    }

    #[test]
    fn times_are_widened_to_whole_days_in_utc() {
        let period =
            Period::between(Some("2027-01-02T01:00:00+02:00"), Some("2027-01-03T00:00:01Z"), 0);

        assert_eq!(days(period.unwrap()), "2027-01-01 2027-01-04");
    }
}
