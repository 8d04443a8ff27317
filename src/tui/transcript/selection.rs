//! Selecting text of the transcript with the mouse.

use std::ops::Range;
use std::time::{Duration, Instant};

use ratatui::layout::Position;

use super::viewport::{Point, Viewport};
use crate::tui::render::Look;
use crate::tui::terminal::Button;

const DOUBLE_CLICK: Duration = Duration::from_millis(500);
/// A pointer that is held at an edge scrolls this often.
const SCROLL_INTERVAL: Duration = Duration::from_millis(40);

#[derive(Debug, Default)]
pub struct Selection {
    text: Option<Range<Point>>,
    drag: Option<Drag>,
    last_press: Option<Press>,
}

#[derive(Debug, Clone, Copy)]
struct Press {
    at: Position,
    time: Instant,
    /// This is 2 for a double click.
    count: u32,
}

/// The button is down.
#[derive(Debug)]
struct Drag {
    /// The character, word or paragraph at which it went down.
    anchor: Range<Point>,
    pointer: Position,
    /// Selecting within the top row must not scroll it away.
    has_changed_row: bool,
    scrolled: Instant,
}

impl Drag {
    /// The rows to scroll by, if the pointer is at an edge.
    fn pull(&self, viewport: &Viewport) -> Option<isize> {
        match self.pointer.y.checked_sub(viewport.height()) {
            Some(beyond) => {
                if viewport.is_pinned() {
                    Some(1 + beyond as isize)
                } else {
                    None
                }
            }
            None => {
                if self.pointer.y == 0 && self.has_changed_row {
                    Some(-1)
                } else {
                    None
                }
            }
        }
    }
}

impl Selection {
    pub fn text(&self) -> Option<&Range<Point>> {
        self.text.as_ref()
    }

    /// Returns the text to copy once the button is released on a selection.
    pub fn handle(
        &mut self,
        button: Button,
        at: Position,
        now: Instant,
        viewport: &mut Viewport,
        look: &Look,
    ) -> Option<String> {
        match button {
            Button::Press => _ = self.press(at, now, viewport, look),
            Button::Drag => {
                let drag = self.drag.as_mut()?;
                drag.has_changed_row |= drag.pointer.y != at.y;
                drag.pointer = at;
                self.last_press = None;
                self.extend(viewport, look);
            }
            Button::Release => {
                self.drag.take()?;
                let text = viewport.copy(self.text.as_ref()?, look);
                return Some(text).filter(|text| !text.trim().is_empty());
            }
        }
        None
    }

    fn press(
        &mut self,
        at: Position,
        now: Instant,
        viewport: &mut Viewport,
        look: &Look,
    ) -> Option<()> {
        let earlier =
            self.last_press.filter(|last| last.at == at && now < last.time + DOUBLE_CLICK);
        let count = earlier.map_or(1, |last| last.count + 1);
        *self = Self { last_press: Some(Press { at, time: now, count }), ..Self::default() };
        if at.y >= viewport.height() {
            return None;
        }
        let character = viewport.character_at(at, look)?;
        let anchor = match count {
            1 => character,
            2 => viewport.word_at(character.start, look).unwrap_or(character),
            _ => character.start.whole_piece(),
        };
        self.text = if count > 1 { Some(anchor.clone()) } else { None };
        self.drag = Some(Drag { anchor, pointer: at, has_changed_row: false, scrolled: now });
        Some(())
    }

    fn extend(&mut self, viewport: &mut Viewport, look: &Look) {
        if let Some(Drag { anchor, pointer, .. }) = &self.drag
            && let Some(head) = viewport.character_at(*pointer, look)
        {
            self.text = Some(anchor.start.min(head.start)..anchor.end.max(head.end));
        }
    }

    /// When a drag that is held at an edge scrolls next.
    pub fn next_scroll(&self, viewport: &Viewport) -> Option<Instant> {
        let drag = self.drag.as_ref()?;
        drag.pull(viewport).map(|_| drag.scrolled + SCROLL_INTERVAL)
    }

    /// Scrolls if that is due. It comes before the rows of a frame are laid out.
    pub fn scroll(&mut self, now: Instant, viewport: &mut Viewport, look: &Look) {
        let is_due = self.next_scroll(viewport).is_some_and(|due| due <= now);
        if let Some(drag) = self.drag.as_mut()
            && is_due
        {
            viewport.scroll(drag.pull(viewport).unwrap_or(0), look);
            drag.scrolled = now;
        }
    }

    /// Takes in the text that has moved under a dragging pointer. It comes after the layout.
    pub fn follow(&mut self, viewport: &mut Viewport, look: &Look) {
        if self.last_press.is_none() {
            self.extend(viewport, look);
        }
    }
}
