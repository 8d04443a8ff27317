//! Preparing a call opens its file, and an error may quote it. So the path is judged first.

use anyhow::{Result, bail};

use super::target::Target;
use crate::gate::Refusal;
use crate::policy::Verdict;
use crate::protocol::{Intent, Tier};
use crate::tool::{Context, Prepared};

/// Runs `prepare` for a call of `tool` on `path`, unless the policy refuses that path outright.
pub fn prepare(
    (tool, tier): (&str, Tier),
    path: &str,
    context: &Context,
    prepare: impl FnOnce() -> Result<Prepared>,
) -> Result<Prepared> {
    let target = Target::new(path, &context.config.folders)?;
    let policy = context.gate.policy();
    let call = policy.decide(&Intent { tool: tool.into(), tier, ..target.intent() });
    let read = policy.decide(&Intent::to_read(&target.shown, &target.given));
    let has_content = tier == Tier::Write && target.real.is_file();
    if call.verdict == Verdict::Deny {
        bail!(Refusal::Denied(call.reason));
    }
    // A change would tell what is in the file, by its result or by failing.
    if has_content && read.verdict == Verdict::Deny {
        bail!(Refusal::Denied(read.reason));
    }
    let is_private =
        has_content && read.verdict != Verdict::Allow && !context.seen.has(&target.real);
    match prepare() {
        Err(_) if is_private => {
            bail!("this change does not fit {}. Read that file first.", target.shown)
        }
        prepared => prepared,
    }
}
