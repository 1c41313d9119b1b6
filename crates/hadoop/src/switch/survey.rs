//! What Hadoop's manager knows and its store does not hold, asked of it while it lives.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;
use tokio::runtime::{Builder, Runtime};
use warpline_config::Config;
use warpline_core::{CENTRAL_PREFIX, Label, Millis, NodeSpec, ResourceTypes, Resources};
use warpline_service::{Handover, now, own_account};

use super::{Result, SwitchError};
use crate::context::settings;
use crate::outbound::{Outbound, failed};

const PATIENCE: Duration = Duration::from_secs(20);
pub(super) const BEGAN: &str = "began";

/// The REST API of one of Hadoop's managers.
pub(super) struct Manager {
    pub(super) url: String,
    web: Outbound,
    runtime: Runtime,
}

impl Manager {
    pub(super) fn at(url: String, config: &Config) -> Result<Self> {
        let make = || -> std::io::Result<Self> {
            let security = config.security();
            let login = security.kerberos.as_ref().map(|it| it.keytab.login()).transpose();
            let web = Outbound::new(
                security,
                login.map_err(std::io::Error::other)?.as_ref(),
                security.https,
            )?;
            Ok(Self { url, web, runtime: Builder::new_current_thread().enable_all().build()? })
        };
        Ok(make().map_err(|error| error.to_string())?)
    }

    pub(super) fn get(&self, path: &str) -> Result<Value> {
        let url = format!("{}/ws/v1/cluster/{path}", self.url);
        let request =
            self.web.http.get(&url).query(&[("user.name", own_account())]).timeout(PATIENCE);
        let json = self.runtime.block_on(async {
            let reply = self.web.send(request.header("Accept", "application/json")).await?;
            reply.error_for_status().map_err(failed)?.json().await.map_err(failed)
        });
        json.map_err(|error| format!("cannot read {url}: {error}").into())
    }

    /// Its description of itself, if it is Hadoop's and active.
    pub(super) fn info(&self) -> Result<Option<Value>> {
        let info = self.get("info")?["clusterInfo"].take();
        let is_hadoops =
            info["rmStateStoreName"].as_str().is_some_and(|it| it.contains(".hadoop."));
        Ok((is_hadoops && info["haState"] == "ACTIVE").then_some(info))
    }

    pub(super) fn survey(&self, config: &Config) -> Result<Survey> {
        let queues = config.queue_store().map(|_| "scheduler-conf");
        let paths =
            ["metrics", "nodes", "get-node-labels", "get-node-to-labels"].into_iter().chain(queues);
        let began = Ok((BEGAN.to_owned(), now().into()));
        let replies = paths.map(|path| Ok((path.to_owned(), self.get(path)?)));
        Ok(Survey(Value::Object(replies.chain([began]).collect::<Result<_>>()?)))
    }
}

/// Its replies, by their paths, and when the first was asked for.
pub(super) struct Survey(pub(super) Value);

/// The items under the nearest `key`. Releases differ in what they wrap a list in, and in whether one item is a list.
pub(super) fn items<'a>(reply: &'a Value, key: &str) -> &'a [Value] {
    match (&reply[key], reply) {
        (Value::Array(items), _) => items,
        (Value::Null, Value::Object(wrapper)) => {
            let found = wrapper.values().map(|inner| items(inner, key)).find(|it| !it.is_empty());
            found.unwrap_or_default()
        }
        (Value::Null, _) => &[],
        (item, _) => std::slice::from_ref(item),
    }
}

pub(super) fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

pub(super) fn resources(value: &Value, types: &ResourceTypes) -> Resources {
    let amount = |value: &Value| value.as_u64().unwrap_or(0).min(Resources::LARGEST);
    let named = items(value, "resourceInformation").iter().filter_map(|it| {
        let index = types.index(it["name"].as_str()?)?;
        Some((index, types.convert(index, amount(&it["value"]), it["units"].as_str()?)?))
    });
    let plain = Resources::new(amount(&value["memory"]), amount(&value["vCores"]));
    named.fold(plain, |all, (index, amount)| all.with(index, amount))
}

impl Survey {
    pub(super) fn began(&self) -> Option<Millis> {
        self.0[BEGAN].as_u64()
    }

    pub(super) fn has_live_apps(&self) -> bool {
        let metrics = &self.0["metrics"]["clusterMetrics"];
        metrics["appsPending"] != 0 || metrics["appsRunning"] != 0
    }

    /// Those that may run containers.
    pub(super) fn nodes(&self) -> impl Iterator<Item = &Value> {
        let present = ["NEW", "RUNNING", "UNHEALTHY", "DECOMMISSIONING"];
        let nodes = items(&self.0["nodes"], "node").iter();
        nodes.filter(move |node| present.iter().any(|state| node["state"] == *state))
    }

    pub(super) fn add_to(&self, handover: &mut Handover, config: &Config) -> Result<()> {
        let nodes = self.nodes().map(|node| {
            let size = resources(&node["totalResource"], &config.cluster.types);
            let mut spec = NodeSpec::new(text(&node["id"]), size).in_rack(text(&node["rack"]));
            spec.info.http_address = text(&node["nodeHTTPAddress"]);
            spec.info.version = text(&node["version"]);
            (spec, node["state"] == "DECOMMISSIONING")
        });
        handover.nodes = Some(nodes.collect());

        for node in items(&self.0["nodes"], "node") {
            let all = items(&node["nodeAttributesInfo"], "nodeAttributeInfo").iter();
            let central = all.filter(|it| it["prefix"] == CENTRAL_PREFIX);
            let central = central
                .map(|it| (format!("{CENTRAL_PREFIX}/{}", text(&it["name"])), text(&it["value"])));
            let valid =
                central.filter(|(name, value)| warpline_core::check_attribute(name, value).is_ok());
            let host = Some(text(&node["nodeHostName"])).filter(|host| !host.trim().is_empty());
            handover.attributes.extend(host.map(|host| (host, valid.collect())));
        }

        let label = |it: &Value| {
            Label::new(
                text(&it["name"]),
                it["exclusivity"] != false && it["exclusivity"] != "false",
            )
        };
        let labels = items(&self.0["get-node-labels"], "nodeLabelInfo").iter().map(label);
        let carriers = items(&self.0["get-node-to-labels"], "entry").iter().filter_map(|entry| {
            let label = items(&entry["value"], "nodeLabelInfo").first()?;
            // Port 0 stands for every node of the host.
            Some((text(&entry["key"]).trim_end_matches(":0").to_owned(), text(&label["name"])))
        });
        let carriers = carriers.filter(|_| !settings(config).own_labels);
        handover.labels = Some((labels.collect(), carriers.collect()));

        let properties = items(&self.0["scheduler-conf"], "property").iter();
        let properties: BTreeMap<_, _> = properties
            .map(|property| (text(&property["name"]), text(&property["value"])))
            .filter(|(name, _)| name.starts_with("yarn.scheduler.capacity."))
            .collect();
        if !properties.is_empty() {
            let changed = config.reload_from(&config.bundle.with_capacity_file(&properties));
            let refusal = |invalid| SwitchError::unreadable("its stored queue settings", invalid);
            handover.config = Some(changed.map_err(refusal)?);
        }
        Ok(())
    }
}
