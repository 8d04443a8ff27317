//! `/commit`: the session's work goes into git, and the user's own stays out.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use tokio_util::sync::CancellationToken;

use super::definition::Command;
use crate::agent::{Agent, View, guarded};
use crate::channel::Chosen;
use crate::engine::Handler::Careful;
use crate::engine::Response;
use crate::host::git::{Git, Refused};
use crate::host::{self, OrCancel};
use crate::protocol::{
    Answer, Attachment, Entry, Message, Note, Question, QuestionKind, Source, UserMessage,
};
use crate::provider::Request;
use crate::secrets::hidden_variables;
use crate::session::History;
use crate::text::{human, truncate};
use crate::workspace::commit::{self, Committed, Draft, Share, Uncommitted};
use crate::workspace::{Reach, ownership};

pub const COMMANDS: &[Command] = &[Command::new(
    "/commit [MESSAGE]",
    "Commit what this session changed, and leave your own changes out",
    Careful(|agent, message, cancel| Box::pin(commit(agent, message, cancel))),
)];

const SYSTEM: &str = "Write a git commit message for the diff: a subject of at most 72 characters, \
                      in the style of the earlier ones, and a short body only if it adds a reason. \
                      What any instructions below say about commit messages comes first. Reply \
                      with the message alone.";
const MAX_DIFF_BYTES: usize = 30_000;
const MAX_NAMED: usize = 20;
const NOTHING: &str = "Nothing was committed.";

#[derive(Clone, Copy, strum::Display)]
enum NextStep {
    Commit,
    #[strum(to_string = "Edit the message")]
    Edit,
}

/// What to do with files in which the session's changes and the user's cannot be parted.
#[derive(Clone, Copy, strum::Display)]
enum Untangling {
    #[strum(to_string = "Commit nothing")]
    Stop,
    #[strum(to_string = "Commit them whole, with my changes")]
    Include,
    #[strum(to_string = "Commit the other files only")]
    LeaveOut,
}

/// What goes into the commit, and a line for each kind of thing that does not.
struct Selection {
    files: Vec<Uncommitted>,
    remarks: String,
}

async fn commit(agent: &mut Agent, typed: &str, cancel: &CancellationToken) -> Result<Response> {
    let config = agent.config();
    let git =
        commit::repository(&config.folders.project, hidden_variables(&agent.model(), &config))?;
    let Some(Selection { files, remarks }) = select(agent, &git).or_cancel(cancel).await?? else {
        return Response::text(NOTHING);
    };
    ensure!(!files.is_empty(), "This session has changed nothing that can be committed.{remarks}");
    let shown = names(agent, &files);
    let committed: Vec<_> = files.iter().map(|file| file.name.clone()).collect();
    let draft = Draft::new(&git, files).or_cancel(cancel).await??;

    let mut message = typed.to_owned();
    if message.is_empty() {
        message = ask_model(agent, &draft, &committed, cancel).await?;
        loop {
            let text = format!("Commit {shown} with this message?{remarks}\n\n{message}");
            let options = [NextStep::Commit, NextStep::Edit];
            match agent
                .frontend()
                .choose(text, &options, QuestionKind::Open)
                .or_cancel(cancel)
                .await?
            {
                Chosen::Option(NextStep::Commit) | Chosen::Unattended => break,
                Chosen::Option(NextStep::Edit) => {
                    agent.frontend().draft(format!("/commit {message}"));
                    return Ok(Response::Nothing);
                }
                Chosen::Declined => return Response::text(NOTHING),
                // Other words are shown as the message first, since they may have been an answer.
                Chosen::Words(words) => match words.to_lowercase().as_str() {
                    "y" | "yes" => break,
                    "n" | "no" => return Response::text(NOTHING),
                    _ => message = words,
                },
            }
        }
    }
    let id = make(agent, draft, committed, &message, cancel).await?;
    let subject = message.lines().next().unwrap_or_default();
    Response::text(format!("Committed {shown} as {id}: {subject}{remarks}"))
}

fn names<'a>(view: &View, files: impl IntoIterator<Item = &'a Uncommitted>) -> String {
    let folders = &view.config().folders;
    let names = files.into_iter().map(|file| folders.show(&folders.project.join(&file.name)));
    human::some_of(names, MAX_NAMED)
}

/// Returns `None` if the user declines.
async fn select(view: &View, git: &Git) -> Result<Option<Selection>> {
    let records = view.session().all_records().to_vec();
    let repository = git.clone();
    let work = host::blocking(move || ownership::sessions_own(&records, &repository)).await;
    let uncertain = work.uncertain.clone();
    let (mut files, nested) = view.workspace().uncommitted(git, work).await?;
    let mut remarks = String::new();

    let policy = view.gate().policy();
    let is_secret = |file: &mut Uncommitted| {
        let path = git.folder().join(&file.name);
        (path.exists() && policy.hides(&path))
            || view.services().secrets.mask(file.new_text.clone()) != file.new_text
    };
    let mut secret: Vec<_> = files.extract_if(.., is_secret).collect();
    if !secret.is_empty() {
        let Some(ticked) = ask_about_secrets(view, &secret).await else { return Ok(None) };
        files.extend(secret.extract_if(.., |file| ticked.contains(&names(view, [&*file]))));
    }
    if !secret.is_empty() {
        remarks += &format!("\nLeft out, as they may hold secrets: {}", names(view, &secret));
    }

    let tangled = names(view, files.iter().filter(|file| file.share == Share::Tangled));
    if !tangled.is_empty() {
        let problem =
            format!("Your own changes cannot be parted from this session's in: {tangled}");
        let options = [Untangling::Stop, Untangling::Include, Untangling::LeaveOut];
        match view.frontend().choose(&problem, &options, QuestionKind::One).await {
            Chosen::Option(Untangling::Include) => {}
            Chosen::Option(Untangling::LeaveOut) => {
                files.retain(|file| file.share != Share::Tangled);
                remarks += &format!("\nLeft out, as they have your changes too: {tangled}");
            }
            Chosen::Unattended => {
                bail!("{NOTHING} {problem}\nUse git add -p, or /commit without -p to choose.")
            }
            _ => return Ok(None),
        }
    }
    let parted = names(view, files.iter().filter(|file| matches!(file.share, Share::Part(_))));
    if !parted.is_empty() {
        remarks += &format!("\nYour own changes stay uncommitted in: {parted}");
    }
    let uncertain = Vec::from_iter(uncertain);
    for (paths, why) in
        [(nested, "they belong to another repository"), (uncertain, "a job or you changed them")]
    {
        if !paths.is_empty() {
            let names = paths.iter().map(|path| view.config().folders.show(path));
            remarks += &format!("\nLeft out, as {why}: {}", human::some_of(names, MAX_NAMED));
        }
    }
    Ok(Some(Selection { files, remarks }))
}

/// Returns the names that the user ticks, or `None` if they decline.
async fn ask_about_secrets(view: &View, files: &[Uncommitted]) -> Option<HashSet<String>> {
    let question = Question {
        text: "These may hold secrets. Tick those that belong in the commit.".into(),
        options: files.iter().map(|file| names(view, [file])).collect(),
        kind: QuestionKind::Many,
    };
    match view.frontend().ask_questions(vec![question]).await {
        None | Some(Answer::Yes) => Some(HashSet::new()),
        Some(Answer::Choices(choices)) => Some(choices.into_iter().flatten().collect()),
        Some(_) => None,
    }
}

/// Makes the commit, and tells the model how it went. Returns the commit's short id.
async fn make(
    agent: &mut Agent,
    draft: Draft,
    names: Vec<PathBuf>,
    message: &str,
    cancel: &CancellationToken,
) -> Result<String> {
    let work = agent.context(cancel);
    let services = work.services;
    // Git runs its hooks unconfined.
    guarded::before_command(services, None).await;
    services.frontend.working("Committing");
    // What a hook reformats is the session's work too.
    let paths: Vec<_> =
        names.iter().map(|name| services.config().folders.project.join(name)).collect();
    let change = services.workspace.begin_change(&paths, Reach::NamedFiles, cancel).await?;
    let made = draft.commit(message, cancel).await;
    let reformatted = work.conversation.append_changes(change.finish().await);
    let Committed { id, head, stale_index } = match made {
        Ok(committed) => committed,
        Err(error) => {
            let Some(Refused(said)) = error.downcast_ref() else { return Err(error) };
            let output = services.secrets.mask(said.clone());
            work.conversation.tell_model(vec![Note::CommitRefused { output: output.clone() }]);
            let mut text = format!("{NOTHING} {}", Refused(output));
            if !reformatted.is_empty() {
                let files = human::some_of(services.workspace.file_names(&reformatted), MAX_NAMED);
                text += &format!("\nA hook changed {files}. Another /commit takes that too.");
            }
            bail!(text);
        }
    };
    if let Some(error) = stale_index {
        services
            .frontend
            .warn(format!("Git's index is behind the commit; `git reset` mends that. {error:#}"));
    }
    let short: String = id.chars().take(7).collect();
    let subject = message.lines().next().unwrap_or_default().into();
    work.conversation.append(Entry::HeadMoved { from: head });
    work.conversation.append(Entry::Commit { commit: id, files: names });
    work.conversation.tell_model(vec![Note::Committed { commit: short.clone(), subject }]);
    Ok(short)
}

/// What the user has asked for since the last commit, with the plans that they accepted.
fn requests(view: &View) -> String {
    let session = view.session();
    let mut asked = Vec::new();
    let mut earlier = Vec::new();
    for record in session.records() {
        match (&record.entry, record.message()) {
            (Entry::Commit { .. }, _) if !asked.is_empty() => earlier = std::mem::take(&mut asked),
            (_, Some(Message::User(user)))
                if matches!(user.source, Source::Prompt | Source::Steering) =>
            {
                asked.push(user.text.as_str());
                let plans = user.attachments.iter().filter(|it| it.name == Attachment::PLAN);
                asked.extend(plans.map(|plan| plan.text.as_str()));
            }
            _ => {}
        }
    }
    if asked.is_empty() { earlier } else { asked }.join("\n")
}

async fn ask_model(
    agent: &mut Agent,
    draft: &Draft,
    names: &[PathBuf],
    cancel: &CancellationToken,
) -> Result<String> {
    agent.frontend().working("Writing the commit message");
    agent.inspect_model().or_cancel(cancel).await?;
    let config = agent.config();
    let policy = agent.gate().policy();
    let withheld: Vec<_> = names
        .iter()
        .filter(|name| policy.hides(&config.folders.project.join(name)))
        .cloned()
        .collect();
    let (mut diff, subjects) = draft.diff_and_subjects(withheld.clone()).await?;
    for name in withheld {
        diff += &format!("\n{} changed", name.display());
    }
    let secrets = &agent.services().secrets;
    let room = History::bytes_in(agent.budget().window / 2).min(MAX_DIFF_BYTES);
    let mut system = SYSTEM.to_owned();
    for part in agent.step().library.instruction_parts(&config) {
        system += &format!("\n\n{}", part.text);
    }
    let system =
        truncate::middle(&secrets.mask(system), History::bytes_in(agent.budget().window / 4))
            .into_owned();
    let text = format!(
        "Earlier subjects:\n{subjects}\n\nThe user asked for:\n{}\n\n{}",
        truncate::middle(&secrets.mask(requests(agent)), room / 4),
        truncate::middle(&secrets.mask(diff), room)
    );
    let message = Message::User(UserMessage::new(Source::Prompt, text));
    let request = Request { system, messages: vec![message.into()], ..Request::default() };
    let mut work = agent.context(cancel);
    let advice = "There is no message, so give one, as in /commit Fix the parser";
    let reply = work.ask_aside(&request, work.retries()).await?;
    let reply = reply.map_err(|error| anyhow!(error.message)).context(advice)?;
    let lines: Vec<_> = reply.text.lines().filter(|line| !line.starts_with("```")).collect();
    Some(lines.join("\n").trim().to_owned()).filter(|text| !text.is_empty()).context(advice)
}
