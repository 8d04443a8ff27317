//! The pieces of a system prompt.

use super::Scope;

/// A piece of the system prompt, and where it is from.
#[derive(Debug, Clone, PartialEq)]
pub struct Part {
    pub name: String,
    pub scope: Scope,
    pub text: String,
}

impl Part {
    pub fn built_in(name: &str, text: impl Into<String>) -> Self {
        Self { name: name.into(), scope: Scope::BuiltIn, text: text.into() }
    }
}
