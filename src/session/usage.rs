//! Tokens, cache hits and cost, by day and model.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::Date;
use serde::Serialize;

use super::Session;
use super::store::{self, Scope, Stored};
use crate::host::{Folders, clock};
use crate::protocol::{Entry, Message, Usage};
use crate::text::human;

/// Totals of tokens and cost.
#[derive(Debug, Default)]
pub struct Ledger {
    rows: BTreeMap<(Date, String), Usage>,
}

#[derive(Serialize)]
struct Row<'a> {
    day: Date,
    model: &'a str,
    #[serde(flatten)]
    usage: Usage,
}

impl Ledger {
    pub fn of(session: &Session) -> Self {
        let mut ledger = Self::default();
        ledger.add(session, |_, _| true);
        ledger
    }

    /// Totals every session of every project.
    pub fn of_all(folders: &Folders, since: Option<Date>) -> Self {
        let is_recent = |stored: &&Stored| {
            Timestamp::try_from(stored.used).is_ok_and(|t| Some(clock::local(t).date()) >= since)
        };
        let mut ledger = Self::default();
        for stored in store::list(folders, Scope::Everywhere).iter().take_while(is_recent) {
            let Ok(session) = Session::read(&stored.path) else { continue };
            // What a fork copied was paid for once.
            let forked = session.header.parent.as_ref().map(|_| session.header.created);
            ledger.add(&session, |day, time| Some(day) >= since && Some(time) >= forked);
        }
        ledger
    }

    fn add(&mut self, session: &Session, counts: impl Fn(Date, Timestamp) -> bool) {
        let mut latest_model = "";
        for record in session.all_records() {
            let named = match (&record.entry, record.message()) {
                (_, Some(Message::Assistant(reply))) => {
                    latest_model = &reply.model;
                    latest_model
                }
                (_, Some(Message::Tool(result))) => &result.detail.model,
                (Entry::Usage { model, .. }, _) => model,
                (Entry::Compact(compaction), _) => &compaction.model,
                _ => "",
            };
            // Older sessions do not name a subagent's model.
            let model = if named.is_empty() { latest_model } else { named };
            let usage = record.usage();
            let day = clock::local(record.time).date();
            if usage != Usage::default() && counts(day, record.time) {
                *self.rows.entry((day, model.into())).or_default() += usage;
            }
        }
    }

    fn total(&self) -> Usage {
        let mut total = Usage::default();
        for usage in self.rows.values() {
            total += *usage;
        }
        total
    }

    pub fn json(&self) -> serde_json::Value {
        let rows =
            self.rows.iter().map(|((day, model), usage)| Row { day: *day, model, usage: *usage });
        serde_json::json!({"rows": rows.collect::<Vec<_>>(), "total": self.total()})
    }

    pub fn table(&self) -> String {
        if self.rows.is_empty() {
            return "No usage has been reported.".into();
        }
        let row = |day: String, model: &str, usage: &Usage| {
            let share = usage.cache_read as f64 / usage.prompt().max(1) as f64;
            let cached = format!("{} ({:.0}%)", human::count(usage.cache_read), share * 100.0);
            let input = human::count(usage.prompt());
            let output = human::count(usage.output);
            [day, model.into(), input, cached, output, human::cost(usage.cost)]
        };
        let head = ["day", "model", "in", "from cache", "out", "cost"].map(String::from);
        let rows = self.rows.iter().map(|((day, model), usage)| row(day.to_string(), model, usage));
        let total =
            if self.rows.len() > 1 { Some(row("total".into(), "", &self.total())) } else { None };
        human::columns([head].into_iter().chain(rows).chain(total))
    }
}
