//! `/commit`: the session's work goes into git, and the user's own stays out.

use anyhow::{Context, Result, anyhow, ensure};
use tokio_util::sync::CancellationToken;

use super::definition::Command;
use super::review::session_changes;
use crate::agent::Agent;
use crate::channel::Chosen;
use crate::engine::Handler::Careful;
use crate::engine::Response;
use crate::host::OrCancel;
use crate::protocol::{Message, QuestionKind, Source, UserMessage};
use crate::provider::Request;
use crate::secrets::hidden_variables;
use crate::session::History;
use crate::text::{human, truncate};
use crate::workspace::commit::{Repository, Uncommitted};

pub const COMMANDS: &[Command] = &[Command::new(
    "/commit [MESSAGE]",
    "Commit the files that this session changed",
    Careful(|agent, message, cancel| {
        Box::pin(async move { commit(agent, message, cancel).or_cancel(cancel).await? })
    }),
)];

const SYSTEM: &str = "Write a git commit message for the diff: a subject of at most 72 characters, \
                      in the style of the earlier ones, and a short body only if it adds a reason. \
                      Reply with the message alone.";
const MAX_DIFF_BYTES: usize = 30_000;
const MAX_NAMED: usize = 20;

#[derive(Clone, Copy, strum::Display)]
enum NextStep {
    Commit,
    #[strum(to_string = "Edit the message")]
    Edit,
}

async fn commit(agent: &mut Agent, typed: &str, cancel: &CancellationToken) -> Result<Response> {
    let config = agent.config();
    let hidden = hidden_variables(&agent.model(), &config);
    let repository = Repository::at(&config.folders.project, hidden)?;
    let files = repository.uncommitted(&session_changes(agent)).await?;
    let (mixed, ours): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| file.is_mixed);
    let names = |files: &[Uncommitted]| {
        human::some_of(files.iter().map(|file| config.folders.show(&file.change.path)), MAX_NAMED)
    };
    let left_out = match names(&mixed) {
        names if names.is_empty() => names,
        names => format!("\nLeft out, for having both your changes and this session's: {names}"),
    };
    ensure!(!ours.is_empty(), "This session has changed nothing that can be committed.{left_out}");

    let mut message = typed.to_owned();
    if message.is_empty() {
        message = ask_model(agent, &repository, &ours, cancel).await?;
        let text = format!("Commit {} with this message?{left_out}\n\n{message}", names(&ours));
        let options = [NextStep::Commit, NextStep::Edit];
        match agent.frontend().choose(text, &options, QuestionKind::Open).await {
            Chosen::Option(NextStep::Commit) | Chosen::Unattended => {}
            Chosen::Option(NextStep::Edit) => {
                agent.frontend().draft(format!("/commit {message}"));
                return Ok(Response::Nothing);
            }
            Chosen::Words(words) => message = words,
            Chosen::Declined => return Response::text("Nothing was committed."),
        }
    }
    agent.frontend().working("Committing");
    let head = agent.git_head();
    let id = repository.commit(&ours, &message).await?;
    agent.note_head_move(head);
    let subject = message.lines().next().unwrap_or_default();
    Response::text(format!("Committed {} as {id}: {subject}{left_out}", names(&ours)))
}

async fn ask_model(
    agent: &mut Agent,
    repository: &Repository,
    files: &[Uncommitted],
    cancel: &CancellationToken,
) -> Result<String> {
    agent.frontend().working("Writing the commit message");
    agent.inspect_model().await;
    let policy = agent.gate().policy();
    let changes = files.iter().map(|file| file.change.clone());
    let (secret, open): (Vec<_>, Vec<_>) = changes.partition(|change| policy.hides(&change.path));
    let diffs = agent.workspace().diffs(&open).await;
    let mut diff: String = diffs.iter().map(ToString::to_string).collect();
    diff.extend(
        agent.workspace().file_names(&secret).iter().map(|name| format!("{name} changed\n")),
    );
    let subjects = repository.latest_subjects().await?;
    let tasks = {
        let session = agent.session();
        let turns = session.timeline().turns().iter().filter(|it| it.in_files && !it.is_revert());
        turns.map(|turn| truncate::one_line(turn.prompt(), 200) + "\n").collect::<String>()
    };
    let room = History::bytes_in(agent.budget().window / 2).min(MAX_DIFF_BYTES);
    let text = agent.services().secrets.mask(format!(
        "Earlier subjects:\n{subjects}\nThe user asked for:\n{}\n{}",
        truncate::tail(&tasks, room / 10),
        truncate::middle(&agent.services().secrets.mask(diff), room)
    ));
    let message = Message::User(UserMessage::new(Source::Prompt, text));
    let request =
        Request { system: SYSTEM.into(), messages: vec![message.into()], ..Request::default() };
    let mut work = agent.context(cancel);
    let advice = "There is no message, so give one, as in /commit Fix the parser";
    let reply = work.ask_aside(&request, work.retries()).await?;
    let reply = reply.map_err(|error| anyhow!(error.message)).context(advice)?;
    let lines: Vec<_> = reply.text.lines().filter(|line| !line.starts_with("```")).collect();
    Some(lines.join("\n").trim().to_owned()).filter(|text| !text.is_empty()).context(advice)
}
