//! Filling a local server's prompt cache.

use std::num::NonZeroU64;

use super::Remote;
use crate::provider::{Provider, ProviderError, Request, Sink};

impl Remote {
    /// Has the server read `request`. It is asked for one token, since none would mean no limit.
    pub async fn preload(
        &self,
        request: &Request,
        sink: &mut Sink<'_>,
    ) -> Result<(), ProviderError> {
        let mut brief = self.clone();
        brief.route.stated.max_tokens = Some(NonZeroU64::MIN);
        brief.reply(request, sink).await.map(drop)
    }
}
