//! The rules on a submission that go by who makes it, whichever protocol brings it.

use std::collections::BTreeSet;

use warpline_config::{NodeConfig, ServerConfig};
use warpline_core::{AppId, AppKind, AppSpec, AppView, OffEmbedded, Rejected};

use crate::error::Result;
use crate::{Engine, LaunchSpec, Principal, Proof, own_account};

impl Engine {
    /// Accepts an application of `by`'s, if they may submit it.
    pub async fn submit_as(
        &self,
        by: &Principal,
        id: AppId,
        mut spec: AppSpec,
        launch: LaunchSpec,
    ) -> Result<AppView> {
        self.admit(by, &mut spec)?;
        self.submit(id, spec, launch).await
    }

    pub(crate) fn admit(&self, by: &Principal, spec: &mut AppSpec) -> Result<()> {
        let config = self.config();
        check_tags(&config.server, &spec.tags)?;
        if spec.kind != AppKind::Unmanaged {
            // Decided with no embedded node too, since a restart may bring one.
            let node = config.node.clone().unwrap_or_default();
            let is_root = rustix::process::geteuid().is_root();
            spec.off_embedded = bar_from_this_machine(by, &node, own_account(), is_root);
        }
        let has_only_this_machine = self.embedded_node().is_some() && config.hadoop.is_none();
        if has_only_this_machine && spec.off_embedded == Some(OffEmbedded::SharedAccount) {
            let action = format!(
                "run commands under the server's account, {}, which can read every token, environment \
                 and output; run the server as root to give each user their own, or allow it with \
                 node.shared_account = true",
                own_account()
            );
            return Err(by.denied(action).into());
        }
        Ok(())
    }
}

/// Why the embedded node would give the commands of `by` more than their own account has.
fn bar_from_this_machine(
    by: &Principal,
    node: &NodeConfig,
    own_account: &str,
    is_root: bool,
) -> Option<OffEmbedded> {
    match by.proof {
        Proof::Claim | Proof::Doubtful => Some(OffEmbedded::ClaimedName),
        Proof::Token { admin } => {
            let switches = is_root && node.switch_account;
            let has_the_account = admin || by.admin || by.user.name == own_account;
            (!switches && !has_the_account && !node.shared_account)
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
    use warpline_core::User;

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
            let by = Principal { user: User::new(name), real_user: None, proof, admin: false };
            let bar = bar_from_this_machine(&by, &node, "server", is_root);
            assert_eq!(bar.is_none(), runs, "{name} {proof:?} {settings:?} {is_root}");
        }
    }
}
