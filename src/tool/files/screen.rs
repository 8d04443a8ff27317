//! Preparing a call opens its file, and an error may quote it. So the path is judged first.

use anyhow::{Result, bail};

use super::target::Target;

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
    let gate = &context.gate;
    gate.refuse_if_denied(&Intent { tool: tool.into(), tier, ..target.intent() })?;
    let has_content = tier == Tier::Write && target.real.is_file();
    // A change would tell what is in the file, by its result or by failing.
    if has_content {
        gate.refuse_if_denied(&Intent::to_read(&target.shown, &target.given))?;
    }
    let is_private =
        has_content && !context.seen.has(&target.real) && !gate.may_read_unasked(&target.given);
    match prepare() {
        Err(_) if is_private => {
            bail!("this change does not fit {}. Read that file first.", target.shown)
        }
        prepared => prepared,
    }
}
