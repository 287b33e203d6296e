//! What the manager concludes about a condition, before it is given a time and a generation.

use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
    jiff::Timestamp,
};

/// Also the most that an Event's note may hold.
const MESSAGE_BYTES: usize = 1024;

#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    /// `None` if unknown.
    pub holds: Option<bool>,
    pub reason: &'static str,
    pub message: String,
}

impl Verdict {
    pub fn new(holds: Option<bool>, reason: &'static str, message: impl AsRef<str>) -> Self {
        Self { holds, reason, message: plain(message.as_ref(), MESSAGE_BYTES) }
    }

    pub fn yes(reason: &'static str, message: impl AsRef<str>) -> Self {
        Self::new(Some(true), reason, message)
    }

    pub fn no(reason: &'static str, message: impl AsRef<str>) -> Self {
        Self::new(Some(false), reason, message)
    }

    pub fn is_yes(&self) -> bool {
        self.holds == Some(true)
    }

    /// `self`, unless there are problems: then the first one's reason, with the messages of all.
    pub fn unless(self, problems: impl IntoIterator<Item = Self>) -> Self {
        let join =
            |first: Self, next: Self| Self::no(first.reason, format!("{}; {}", first.message, next.message));
        problems.into_iter().reduce(join).unwrap_or(self)
    }

    /// Sets the condition `kind`. Its time moves only with its status.
    pub fn record(
        self,
        kind: &str,
        conditions: &mut Vec<Condition>,
        generation: Option<i64>,
        now: Timestamp,
    ) {
        let status = self.holds.map_or("Unknown", |holds| if holds { "True" } else { "False" });
        let old = conditions.iter_mut().find(|condition| condition.type_ == kind);
        let since =
            old.as_ref().filter(|old| old.status == status).map(|old| old.last_transition_time.clone());
        let new = Condition {
            type_: kind.into(),
            status: status.into(),
            reason: self.reason.into(),
            message: self.message,
            observed_generation: generation,
            last_transition_time: since.unwrap_or(Time(now)),
        };
        match old {
            Some(old) => *old = new,
            None => conditions.push(new),
        }
    }
}

/// One line of at most `bytes`, with nothing that a terminal would act on.
pub fn plain(text: &str, bytes: usize) -> String {
    let shown = |c: char| c.is_ascii_graphic() || c.is_alphanumeric();
    text[..text.floor_char_boundary(bytes)].chars().map(|c| if shown(c) { c } else { ' ' }).collect()
}
