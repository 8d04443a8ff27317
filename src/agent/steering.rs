//! What the user says while a run is under way.

use std::sync::{Arc, Mutex};

use crate::channel::Frontend;
use crate::host::lock;
use crate::protocol::Event;

/// The texts that wait for the run's next step. The front end hears of every change.
#[derive(Clone)]
pub struct Steering {
    texts: Arc<Mutex<Vec<String>>>,
    frontend: Frontend,
}

impl Steering {
    pub fn new(frontend: Frontend) -> Self {
        Self { texts: Arc::default(), frontend }
    }

    pub fn push(&self, text: String) {
        let mut texts = lock(&self.texts);
        texts.push(text);
        self.frontend.emit(Event::Queue { texts: texts.clone() });
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.texts).is_empty()
    }

    pub fn take(&self) -> Vec<String> {
        let texts = std::mem::take(&mut *lock(&self.texts));
        if !texts.is_empty() {
            self.frontend.emit(Event::Queue { texts: Vec::new() });
        }
        texts
    }

    /// Empties the queue into the user's draft.
    pub fn hand_back(&self) {
        let texts = self.take();
        if !texts.is_empty() {
            self.frontend.draft(texts.join("\n"));
        }
    }
}
