//! The rules on a submission whichever protocol brings it.

use std::collections::BTreeSet;

use warpline_config::{NodeConfig, ServerConfig};
use warpline_core::{AppId, AppKind, AppSpec, AppView, OffEmbedded, Rejected, User};

use crate::jobs::check_job;
use crate::{Caller, LaunchSpec, Preview, Proof, Result, own_account};

/// A submission in YARN's terms, as both REST and RPC bring it.
pub struct YarnSubmission {
    pub kind: AppKind,
    pub name: String,
    pub app_type: String,
    pub tags: Vec<String>,
    pub queue: Option<String>,
    pub reservation: Option<String>,
    pub priority: Option<i32>,
    pub label: String,
    pub max_attempts: i32,
    pub failure_window: i64,
    pub keep_containers: bool,
    pub lifetime_seconds: Option<i64>,
    /// As in [`AppSpec`].
    pub master_places: Vec<(String, bool)>,
}

impl YarnSubmission {
    pub fn into_spec(self, user: &User) -> Result<AppSpec> {
        let mut spec = AppSpec::new(user.clone(), self.kind);
        (spec.name, spec.reservation, spec.keep_containers) =
            (self.name, self.reservation, self.keep_containers);
        spec.app_type = given(&self.app_type).unwrap_or("YARN".into());
        spec.tags = self.tags.iter().map(|tag| tag.to_lowercase()).collect();
        // A blank name is passed on to be refused; only an empty one means that none was given.
        spec.queue = self.queue.filter(|queue| !queue.is_empty());
        // YARN's clients say "undefined" with -1, and "the default" with 0 or less.
        spec.priority = self.priority.filter(|&priority| priority != -1);
        spec.max_attempts = self.max_attempts.try_into().ok().filter(|&attempts| attempts > 0);
        spec.failure_window = self.failure_window.try_into().ok().filter(|&window| window > 0);
        (spec.label, spec.master_places) = (given(&self.label), self.master_places);
        spec.lifetime = match self.lifetime_seconds {
            Some(seconds @ ..=0) => {
                Err(Rejected::invalid("lifetime", format!("{seconds} seconds is not above 0")))?
            }
            seconds => seconds.map(|seconds| seconds.unsigned_abs().saturating_mul(1000)),
        };
        Ok(spec)
    }
}

/// Blank text is none.
pub fn given(text: &str) -> Option<String> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

impl Caller {
    /// Accepts an application of theirs, if they may submit it. A repeat changes nothing.
    pub async fn submit(&self, id: AppId, spec: AppSpec, launch: LaunchSpec) -> Result<AppView> {
        let spec = self.admit(spec, &launch)?;
        if let Some(tokens) = self.app_tokens().filter(|_| self.engine.submitted(id).is_none()) {
            tokens.try_out(id, &spec.user.name, &launch).await?;
        }
        self.engine.submit(id, spec, launch).await
    }

    /// Where and when it would start. Nothing is submitted.
    pub async fn preview(&self, spec: AppSpec, launch: &LaunchSpec) -> Result<Preview> {
        self.engine.preview(self.admit(spec, launch)?).await
    }

    fn admit(&self, mut spec: AppSpec, launch: &LaunchSpec) -> Result<AppSpec> {
        let config = self.config();
        check_tags(&config.server, &spec.tags)?;
        if spec.kind != AppKind::Unmanaged {
            // Decided with no embedded node too, since a restart may bring one.
            let node = config.node.clone().unwrap_or_default();
            let is_trusted = self.admin && !self.is_from_realm();
            let has_the_account = is_trusted || self.user.name == own_account();
            spec.off_embedded = bar_from_this_machine(
                self.proof,
                has_the_account,
                &node,
                rustix::process::geteuid().is_root(),
            );
        }
        let has_only_this_machine = self.embedded_node().is_some() && config.hadoop.is_none();
        if has_only_this_machine && spec.off_embedded == Some(OffEmbedded::SharedAccount) {
            return Err(self.denied(format!(
                "run commands under the server's account, {}, which can read every token, environment \
                 and output; run the server as root to give each user their own, or allow it with \
                 node.shared_account = true",
                own_account()
            )));
        }
        if let AppKind::Job(job) = &spec.kind {
            check_job(job, launch)?;
        }
        if launch.inheritance.has_terminal {
            self.keep_to_this_machine(&mut spec)?;
        }
        Ok(spec)
    }
}

/// Why the embedded node would give a caller's commands more than their own account has.
fn bar_from_this_machine(
    proof: Proof,
    has_the_account: bool,
    node: &NodeConfig,
    is_root: bool,
) -> Option<OffEmbedded> {
    match proof {
        Proof::Claim | Proof::Doubtful => Some(OffEmbedded::ClaimedName),
        Proof::Ticket | Proof::Delegation => {
            bar_from_this_machine(Proof::Token { admin: false }, has_the_account, node, is_root)
        }
        Proof::Token { admin } => {
            let switches = is_root && node.switch_account;
            (!switches && !admin && !has_the_account && !node.shared_account)
                .then_some(OffEmbedded::SharedAccount)
        }
    }
}

fn check_tags(server: &ServerConfig, tags: &[String]) -> Result<(), Rejected> {
    let count = tags.iter().collect::<BTreeSet<_>>().len();
    let is_unfit = |tag: &String, most: usize| {
        tag.len() > most || !tag.bytes().all(|byte| (b' '..=b'~').contains(&byte))
    };
    let cause = if let Some(most) = server.max_tags.filter(|&most| count > most) {
        format!(
            "there are {count}, and server.max_tags (yarn.resourcemanager.application.max-tags) allows {most}"
        )
    } else if let Some(most) = server.max_tag_length
        && let Some(tag) = tags.iter().find(|tag| is_unfit(tag, most))
    {
        format!(
            "\"{tag:.120}\" is not printable ASCII of at most {most} characters, as server.max_tag_length \
             (yarn.resourcemanager.application.max-tag.length) asks"
        )
    } else {
        return Ok(());
    };
    Err(Rejected::invalid("tags", cause))
}

#[cfg(test)]
mod tests {
    use warpline_config::Config;

    use super::*;

    #[test]
    fn the_embedded_node_gives_nobody_more_than_their_own_account() {
        const TOKEN: Proof = Proof::Token { admin: false };
        for (name, proof, settings, is_root, runs) in [
            ("ada", TOKEN, "", true, true),
            ("ada", TOKEN, "", false, false),
            ("server", TOKEN, "", false, true),
            ("ada", Proof::Token { admin: true }, "", false, true),
            ("ada", TOKEN, "shared_account = true", false, true),
            ("ada", TOKEN, "switch_account = false", false, true),
            ("ada", TOKEN, "switch_account = false\nshared_account = false", true, false),
            ("server", Proof::Claim, "", true, false),
            ("ada", Proof::Claim, "shared_account = true", false, false),
        ] {
            let node = Config::from_toml(&format!("[node]\n{settings}")).unwrap().node.unwrap();
            let bar = bar_from_this_machine(proof, name == "server", &node, is_root);
            assert_eq!(bar.is_none(), runs, "{name} {proof:?} {settings:?} {is_root}");
        }
    }
}
