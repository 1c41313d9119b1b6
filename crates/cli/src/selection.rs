//! The applications that `kill`, `hold` and `release` act on: by name, or all of a user or a queue.

use anyhow::Result;

use crate::app;
use crate::client::Client;
use crate::global::Global;
use crate::output;

/// The server takes no more in one request.
pub(crate) const AT_ONCE: usize = 10_000;

#[derive(clap::Args)]
pub(crate) struct Selection {
    /// Applications' ids, or just the numbers that end them
    #[arg(value_name = "APP", required_unless_present_any = ["user", "queue"], conflicts_with_all = ["user", "queue"])]
    apps: Vec<String>,
    /// All of this user's that have not ended
    #[arg(short, long, value_parser = not_blank)]
    user: Option<String>,
    /// All in this queue and below it that have not ended; with --user, only theirs
    #[arg(short, long, value_parser = not_blank)]
    queue: Option<String>,
}

/// A variable that is not set must not come to mean everybody.
fn not_blank(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("it is blank") } else { Ok(text.into()) }
}

impl Selection {
    pub(crate) fn is_by_name(&self) -> bool {
        !self.apps.is_empty()
    }

    /// Also returns whether all that were named are known. Of the others it has told.
    pub(crate) fn ids(
        &self,
        client: &Client,
        global: &Global,
        only_jobs: bool,
    ) -> Result<(Vec<String>, bool)> {
        if self.is_by_name() {
            let ids = self.apps.iter().map(|typed| app::resolve(client, typed));
            let ids =
                Vec::from_iter(ids.filter_map(|id| {
                    id.inspect_err(|error| output::error(error, global.json)).ok()
                }));
            let are_known = ids.len() == self.apps.len();
            return Ok((ids, are_known));
        }
        let named = [("user", &self.user), ("queue", &self.queue)];
        let named = named.iter().filter_map(|(key, value)| Some((*key, value.as_deref()?)));
        let filters = Vec::from_iter(named.chain([("states", "ACCEPTED,RUNNING")]));
        // The newest come first, and so before whatever they wait for.
        let apps = app::list(client, &filters, usize::MAX)?.apps.into_iter();
        Ok((apps.filter(|app| app.job || !only_jobs).map(|app| app.id).collect(), true))
    }
}
