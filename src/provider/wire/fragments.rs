//! Telling which call a Chat Completions fragment belongs to.
//!
//! Servers leave out, repeat or change both `index` and `id`, so neither is believed alone. What
//! decides is whether the fragment names a tool, and whether the call before it is complete.

use serde_json::Value;

use super::reply::{PartialCall, ReplyBuilder};
use super::{count, text};
use crate::provider::text_protocol::json;

const STANDARD_FIELDS: [&str; 4] = ["index", "id", "type", "function"];

#[derive(Default)]
pub struct Fragments {
    /// The index that each call was opened with.
    indexes: Vec<Option<u64>>,
}

struct Fragment<'a> {
    index: Option<u64>,
    id: &'a str,
    name: &'a str,
    arguments: &'a Value,
}

impl Fragments {
    pub fn take(&mut self, fields: &Value, builder: &mut ReplyBuilder) {
        let function = &fields["function"];
        let fragment = Fragment {
            index: count(&fields["index"]),
            id: text(&fields["id"]),
            name: text(&function["name"]),
            arguments: &function["arguments"],
        };
        let position = self.owner(&fragment, &builder.calls).unwrap_or_else(|| {
            self.indexes.push(fragment.index);
            builder.open_call("", "")
        });
        let others = fields.as_object().into_iter().flatten();
        for (name, value) in
            others.filter(|(name, v)| !STANDARD_FIELDS.contains(&name.as_str()) && !v.is_null())
        {
            builder.weigh(value);
            builder.calls[position].sealed.insert(name.clone(), value.clone());
        }
        let call = &mut builder.calls[position];
        if call.id.is_empty() {
            call.id = fragment.id.into();
        }
        if call.name != fragment.name {
            call.name.push_str(fragment.name);
        }
        builder.arguments(position, fragment.arguments);
    }

    /// The call that `fragment` continues, or `None` if it starts one.
    fn owner(&self, fragment: &Fragment, calls: &[PartialCall]) -> Option<usize> {
        let has_index =
            |at: &usize| fragment.index.is_some() && self.indexes[*at] == fragment.index;
        let has_id = |at: &usize| !fragment.id.is_empty() && calls[*at].id == fragment.id;
        let latest = || (0..calls.len()).rev();
        let position = latest()
            .find(|at| has_index(at) && has_id(at))
            .or_else(|| latest().find(|at| has_id(at) && !latest().any(|at| has_index(&at))))
            .or_else(|| latest().find(has_index))
            .or_else(|| latest().next())?;
        let call = &calls[position];

        let piece = text(fragment.arguments).trim_start();
        let could_start = piece.is_empty() || piece.starts_with(['{', '"']);
        let has_new_index = fragment.index.is_some() && !has_index(&position);
        let has_new_id = !fragment.id.is_empty() && !has_id(&position);
        let is_complete = || {
            let so_far = call.arguments.trim();
            so_far.ends_with('}') && json::split_value(so_far).is_some()
        };
        let starts = if fragment.name.is_empty() {
            // The name may yet follow.
            has_new_index && could_start && is_complete()
        } else if call.name.is_empty() {
            false
        } else if call.name != fragment.name {
            // Or the name itself comes in pieces.
            has_new_index || has_new_id || !call.arguments.is_empty()
        } else if is_complete() {
            // With nothing new about it, it is the same call sent again, or its empty tail.
            has_new_index || has_new_id || (fragment.id.is_empty() && !is_blank(fragment.arguments))
        } else {
            // Two calls of one tool, side by side.
            has_new_index && (piece.is_empty() || (piece.starts_with('{') && !has_id(&position)))
        };
        if starts { None } else { Some(position) }
    }
}

fn is_blank(arguments: &Value) -> bool {
    arguments.is_null() || arguments == ""
}
