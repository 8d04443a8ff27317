//! A call that waits for the user's word, shown whole.

use ratatui::layout::Size;
use ratatui::style::Style;

use super::{Gesture, OverlayResponse};
use crate::protocol::{Answer, Approval};
use crate::tui::composer::Editor;
use crate::tui::keymap::Action;
use crate::tui::panel::Panel;
use crate::tui::render::{Look, plain};
use crate::tui::theme::Role;
use crate::tui::transcript::{Content, Viewport};

const GO_ON_IN_AUTO: &str = "go on in auto: edit and run commands unasked, in the sandbox";

#[derive(Debug)]
pub struct ApprovalDialog {
    id: u64,
    reason: String,
    rule: Option<String>,
    offers_auto: bool,
    proposal: Viewport,
    /// Once the user has chosen to respond in words.
    response: Option<Editor>,
}

impl ApprovalDialog {
    pub fn new(id: u64, approval: Approval) -> Self {
        let rule = approval.offer();
        let Approval { intent, reason, offers_auto, .. } = approval;
        let proposal = Viewport::of(Content::Proposal(Box::new(intent)).into());
        Self { id, reason, rule, offers_auto, proposal, response: None }
    }

    pub fn can_scroll(&self, rows: isize) -> bool {
        if rows > 0 { self.proposal.is_pinned() } else { !self.proposal.shows_start() }
    }

    pub fn handle(&mut self, gesture: Gesture, look: &Look) -> OverlayResponse {
        if let Some(rows) = gesture.step(self.proposal.page()) {
            self.proposal.scroll(rows, look);
            return OverlayResponse::Stay;
        }
        let answer = |answer| OverlayResponse::Answer(self.id, answer);
        match (&mut self.response, gesture) {
            (None, Gesture::Char('y' | 'Y') | Gesture::Action(Action::Submit)) => {
                return answer(Answer::Yes);
            }
            (None, Gesture::Char('n' | 'N') | Gesture::Action(Action::Escape)) => {
                return answer(Answer::No);
            }
            (None, Gesture::Char('r')) => self.response = Some(Editor::default()),
            // A lasting rule takes Enter too, or "actually..." would grant one.
            (None, gesture @ Gesture::Char(_)) => {
                gesture.edit(self.response.insert(Editor::default()))
            }
            (None, gesture) => return OverlayResponse::Stray(gesture),
            (Some(_), Gesture::Action(Action::Escape)) => self.response = None,
            (Some(field), Gesture::Action(Action::Submit)) => match field.text().trim() {
                "" => {}
                "a" if self.rule.is_some() => return answer(Answer::Always),
                "s" if self.rule.is_some() => return answer(Answer::Save),
                "b" if self.offers_auto => return answer(Answer::Auto),
                "p" if self.offers_auto => return answer(Answer::SaveAuto),
                words => return answer(Answer::Respond(words.into())),
            },
            (Some(field), gesture) => gesture.edit(field),
        }
        OverlayResponse::Stay
    }

    pub fn view(&mut self, room: Size, look: &Look) -> Panel {
        let mut foot = Panel::new(room.width);
        foot.text(look.message(&format!("Asking because {}.", self.reason), Style::new().bold()));
        match (&self.response, &self.rule) {
            (Some(field), rule) => {
                let effect = match (field.text().trim(), rule) {
                    ("a", Some(rule)) => format!("allow {rule} for this session"),
                    ("s", Some(rule)) => format!("allow {rule} from now on, in this project"),
                    ("b", _) if self.offers_auto => GO_ON_IN_AUTO.into(),
                    ("p", _) if self.offers_auto => {
                        format!("{GO_ON_IN_AUTO}, from now on in this project")
                    }
                    _ => "tell the model this instead".into(),
                };
                foot.field(field, 3, 0..0, look);
                foot.choices(&[("Enter", &effect), ("Esc", "back")], look);
            }
            (None, rule) => {
                let stop = (look.stop_key.as_str(), "stop the run");
                foot.choices(&[("y", "yes"), ("n", "no"), ("r", "respond in words"), stop], look);
                // Buttons on rows that touch would merge into one block.
                let key = |name| look.span(Role::Accent, format!(" {name} Enter  "));
                if let Some(rule) = rule {
                    foot.text(vec![key('a'), plain(format!("allow {rule} for this session"))]);
                    foot.text(vec![key('s'), plain("allow that from now on, in this project")]);
                }
                if self.offers_auto {
                    foot.text(vec![key('b'), plain(GO_ON_IN_AUTO)]);
                    foot.text(vec![key('p'), plain("do that from now on, in this project")]);
                }
            }
        }
        let height = room.height.saturating_sub(foot.height() + 2).max(1);
        let mut panel = Panel::new(room.width);
        panel.rule("Allow this?", Role::Warning, look);
        panel.rows.extend(self.proposal.rows(Size { height, ..room }, look));
        let more = if self.proposal.is_pinned() { "↓ more: Down or PgDn" } else { "" };
        panel.rule(more, Role::Warning, look);
        panel.append(foot);
        panel
    }
}
