//! `wait`: looks in on a background job, or kills it.

use std::time::Duration;

use anyhow::{Result, anyhow};
use serde::Deserialize;
use serde_json::json;

use super::job::report;
use crate::config::Seconds;
use crate::host::clock;
use crate::protocol::{Intent, Note, Tier, ToolKind, ToolSpec};
use crate::tool::{Arguments, Context, Output, Prepared, Tool, arguments};

const DEFAULT_WAIT: Duration = Duration::from_secs(30);

pub struct Wait;

#[derive(Deserialize)]
struct Call {
    job: Option<usize>,
    timeout: Option<f64>,
    #[serde(default)]
    kill: bool,
}

impl Tool for Wait {
    fn spec(&self) -> ToolSpec {
        let parameters = json!({
            "type": "object",
            "properties": {
                "job": {"type": "integer"},
                "timeout": {"type": "number", "description": "Seconds; the job goes on"},
                "kill": {"type": "boolean"},
            },
        });
        let description = "Wait for a background job to end, or kill it. Returns its new output.";
        ToolSpec::new("wait", description, parameters)
    }

    fn kind(&self) -> ToolKind {
        ToolKind::Job
    }

    /// It touches nothing but a command that was already allowed.
    fn tier(&self) -> Tier {
        Tier::Read
    }

    fn polls(&self) -> bool {
        true
    }

    fn prepare(&self, arguments: Arguments, context: &Context) -> Result<Prepared> {
        let Call { job, timeout, kill } = arguments::parse(arguments)?;
        let timeout = timeout.map(Seconds::try_from).transpose();
        let timeout = timeout.map_err(|e| anyhow!("`timeout`: {e}."))?;
        let job = context.jobs.find(job)?;
        let intent = Intent::about(format!("job {}: {}", job.id(), job.title()));
        Ok(Prepared::new(intent, async move |context| {
            if kill {
                job.kill();
            }
            let limit = match timeout {
                Some(seconds) if !kill => seconds.0,
                _ => DEFAULT_WAIT,
            };
            let waiting = clock::timeout(limit, job.ended());
            Ok(match context.cancel.run_until_cancelled(waiting).await {
                Some(_) => report(&job, Note::JobRunning { job: job.id() }),
                None => Output::cancelled(),
            })
        }))
    }
}
