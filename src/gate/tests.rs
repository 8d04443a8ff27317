use super::*;
use crate::channel::{Attendance, Events};
use crate::policy::Origin;
use crate::protocol::{Answer, Event, Tier};
use crate::testing::TestProject;

fn gate(project: &TestProject, attendance: Attendance) -> (Gate, Events) {
    let (frontend, events) = Frontend::new(attendance);
    (
        Gate::new(Controls::new(project.config.clone()), frontend, Secrets::of(&project.config)),
        events,
    )
}

fn write(project: &TestProject) -> Intent {
    let paths = vec![project.path("a.txt")];
    Intent { tool: "write".into(), tier: Tier::Write, paths, ..Intent::about("a.txt") }
}

/// Authorizes `intent` while the user does `meanwhile` and then gives `answer`.
async fn answered(
    (gate, events): &mut (Gate, Events),
    intent: &Intent,
    meanwhile: fn(&Gate),
    answer: Answer,
) -> Result<Grant, Refusal> {
    let user = async {
        let Some(Event::Approval { id, .. }) = events.recv().await else { panic!("no question") };
        meanwhile(gate);
        gate.frontend.answer(id, answer);
    };
    tokio::join!(gate.authorize("1", intent, None), user).0
}

#[test]
fn the_policy_is_kept_until_an_input_changes() {
    let project = TestProject::new();
    let (gate, _events) = gate(&project, Attendance::Attended);
    let first = gate.policy();
    assert!(Arc::ptr_eq(&first, &gate.policy()));
    assert!(gate.would_ask(&write(&project)));

    gate.clone().set_mode(Mode::Full);
    assert!(!gate.would_ask(&write(&project)));
    gate.set_mode(Mode::Ask);
    assert!(gate.would_ask(&write(&project)));

    let granted = Granted { rule: "write(a.txt)".into(), origin: Origin::Answer };
    grants::update(&project.config.folders, |saved| saved.push(granted)).unwrap();
    assert!(!gate.would_ask(&write(&project)), "a rule that another process saved was missed");
}

#[tokio::test]
async fn always_lasts_for_the_conversation() {
    let project = TestProject::new();
    let mut asking = gate(&project, Attendance::Attended);
    let intent = write(&project);
    assert!(answered(&mut asking, &intent, |_| (), Answer::Always).await.unwrap().was_asked);
    let (gate, _) = &asking;
    assert!(!gate.authorize("2", &intent, None).await.unwrap().was_asked);
    gate.forget_grants();
    assert!(gate.would_ask(&intent));
}

#[tokio::test]
async fn a_switch_to_plan_beats_an_open_question() {
    let project = TestProject::new();
    let mut asking = gate(&project, Attendance::Attended);
    let to_plan = |gate: &Gate| gate.set_mode(Mode::Plan);
    let refusal = answered(&mut asking, &write(&project), to_plan, Answer::Yes).await.unwrap_err();
    assert!(matches!(refusal, Refusal::Denied(_)));
}

#[tokio::test]
async fn a_question_that_nobody_can_answer_blocks_the_call() {
    let project = TestProject::new();
    let (gate, _events) = gate(&project, Attendance::Unattended);
    let refusal = gate.authorize("1", &write(&project), None).await.unwrap_err();
    assert!(matches!(refusal, Refusal::Unattended(_)));
}
