//! Decides whether a reply without calls ends the run.

pub mod attempts;
pub mod check;
mod demand;
mod excerpt;
mod jobs;
mod judges;
mod omissions;
mod proof;
pub mod schema;
pub mod small_model;
pub mod stop_hooks;
pub mod trial;
mod untested;

use self::check::Check;
use self::jobs::JobReview;
use self::schema::SchemaReview;
use self::small_model::SmallModelReview;
use self::stop_hooks::StopHooks;
use self::untested::UntestedReview;
use super::activity::Activity;
use super::call::Calls;
use super::limits::Halt;
use super::step::StepContext;
use crate::protocol::{AssistantMessage, CheckStatus, Note};

/// What a review makes of the model's answer.
pub enum Decision {
    Accept,
    /// The model is told this, and goes on.
    SendBack(Vec<Note>),
    /// Asked a question, the model has gone on by itself with this reply.
    Resume(Vec<Note>, Box<AssistantMessage>),
    /// The model could not do it, so another attempt might.
    Fail(Halt),
}

/// Which reviews a run gets.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reviewers {
    All,
    /// The user's hooks, check and schema are about the whole task, and not a subagent's part.
    SmallModelOnly,
}

/// The reviews of one attempt, in the order in which they are made.
pub struct Reviews {
    jobs: Option<JobReview>,
    pub small_model: SmallModelReview,
    stop_hooks: Option<StopHooks>,
    pub check: Option<Check>,
    pub schema: Option<SchemaReview>,
    /// The id of the attempt's first record.
    since: u64,
    untested: Option<UntestedReview>,
}

impl Reviews {
    /// `is_retry` says that an earlier attempt has failed its check.
    pub fn new(reviewers: Reviewers, since: u64, is_retry: bool) -> Self {
        let small_model = SmallModelReview::new(since, is_retry);
        match reviewers {
            Reviewers::All => Self {
                jobs: Some(JobReview::default()),
                small_model,
                stop_hooks: Some(StopHooks::default()),
                check: Some(Check::new(since, is_retry)),
                schema: Some(SchemaReview::default()),
                since,
                untested: Some(UntestedReview::default()),
            },
            Reviewers::SmallModelOnly => Self {
                jobs: None,
                small_model,
                stop_hooks: None,
                check: None,
                schema: None,
                since,
                untested: None,
            },
        }
    }

    /// An error ends the run, with no further attempt.
    pub async fn decide(
        &mut self,
        work: &mut StepContext<'_>,
        calls: &mut Calls,
        answer: &mut String,
        may_write: bool,
    ) -> Result<Decision, Halt> {
        if let Some(notes) = self.jobs.as_mut().and_then(|jobs| jobs.objection(work)) {
            return Ok(Decision::SendBack(notes));
        }
        let mut doubt =
            match self.small_model.review(work, may_write, calls.failed_command()).await? {
                Decision::Accept => None,
                Decision::Fail(halt) => Some(halt),
                goes_on => return Ok(goes_on),
            };
        if let Some(stop_hooks) = &mut self.stop_hooks
            && let objection @ Decision::SendBack(_) =
                stop_hooks.review(work, calls, answer).await?
        {
            return Ok(objection);
        }
        if let Some(check) = &mut self.check {
            let decision = check.review(work, calls).await?;
            if !matches!(decision, Decision::Accept) {
                let since = work.conversation.session().next_id();
                self.small_model = SmallModelReview::new(since, true);
                return Ok(decision);
            }
            // A change that passes the check counts for more than the model's last words.
            if check.status(work) == CheckStatus::Passed
                && Activity::since(work.conversation, self.since).may_have_changed_files()
            {
                doubt = None;
            }
        }
        if let Some(untested) = &mut self.untested
            && doubt.is_none()
            && let Some(notes) = untested.objection(work, calls)
        {
            self.small_model.expect_test(work);
            return Ok(Decision::SendBack(notes));
        }
        match (doubt, &mut self.schema, &work.step.config.output_schema) {
            (Some(halt), ..) => Ok(Decision::Fail(halt)),
            (None, Some(review), Some(schema)) => review.review(schema, answer),
            _ => Ok(Decision::Accept),
        }
    }
}
