//! Describes a master or a run as a NodeManager expects it.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use prost::Message;
use reqwest::Url;
use warpline_config::NodeResource;
use warpline_service::{Launch, LaunchSpec, LocalFile};

use super::script;
use crate::context::Context;
use crate::messages::{
    AclEntry, BytesEntry, LaunchContext, LocalResource, ResourceUrl, Submission, TextEntry,
};
use crate::runs::Gpus;
use crate::security::Credentials;

const BAD_CREDENTIALS: &str = "its credentials are not in Hadoop's format";

pub(super) struct Description {
    pub(super) context: LaunchContext,
    pub(super) log_aggregation: Option<Vec<u8>>,
}

impl Description {
    pub(super) fn of_run(launch: &Launch, manager: &Context, gpus: Gpus) -> Self {
        let set = variables(launch, manager).into_iter().map(|(name, value)| (name, Some(value)));
        let mut variables: BTreeMap<_, _> = set.collect();
        let gpus = match gpus {
            Gpus::NoneThere => None,
            Gpus::Fenced => Some(None),
            Gpus::Listed(ids) => Some(Some(ids)),
        };
        variables.extend(gpus.map(|ids| (NodeResource::GPU_VARIABLE.to_owned(), ids)));
        let secret = script::secret(&launch.spec, &variables, launch.outputs());
        let secrets = [(script::ALIAS.into(), secret)].into();
        let context = LaunchContext {
            commands: vec![script::command()],
            credentials: Some(Credentials { secrets, ..Credentials::default() }.to_bytes()),
            acls: acls(&launch.spec),
            ..Default::default()
        };
        Self { context, log_aggregation: None }
    }

    pub(super) fn of_master(launch: &Launch, manager: &Context) -> Result<Self, String> {
        let (spec, variables) = (&*launch.spec, variables(launch, manager));
        let Submission { master, log_aggregation, .. } =
            Message::decode(&*spec.native).unwrap_or_default();
        let mut context = master.map_or_else(|| master_context(spec, variables), Ok)?;
        let credentials = Credentials::read(context.credentials.as_deref().unwrap_or_default());
        let attempt = launch.container.id.attempt;
        let mut credentials = credentials.ok_or(BAD_CREDENTIALS)?;
        // A token's alias is its service, which the master fills in with our address.
        credentials.tokens.insert(Vec::new(), manager.keys.get().master_token(attempt));
        (context.credentials, context.tokens_conf) = (Some(credentials.to_bytes()), None);
        // Of two entries with one name, Java keeps the later.
        context.environment.extend(entries([
            ("APP_SUBMIT_TIME_ENV".into(), launch.submitted.to_string()),
            ("APPLICATION_WEB_PROXY_BASE".into(), format!("/proxy/{}", attempt.app)),
        ]));
        Ok(Self { context, log_aggregation })
    }
}

fn variables(launch: &Launch, manager: &Context) -> BTreeMap<String, String> {
    let mut variables =
        BTreeMap::from([("WARPLINE_SERVER".to_owned(), manager.active.url.to_string())]);
    variables.extend(launch.spec.env.clone());
    variables.extend(launch.variables().into_iter().map(|(name, value)| (name.to_owned(), value)));
    variables
}

pub(crate) fn acls(spec: &LaunchSpec) -> Vec<AclEntry> {
    let lists = [(AclEntry::VIEW, &spec.view_acl), (AclEntry::MODIFY, &spec.modify_acl)];
    lists
        .into_iter()
        .filter_map(|(access, acl)| Some(AclEntry { access, acl: acl.clone()? }))
        .collect()
}

fn entries(variables: impl IntoIterator<Item = (String, String)>) -> Vec<TextEntry> {
    variables.into_iter().map(|(key, value)| TextEntry { key, value }).collect()
}

/// That of a master which was submitted over REST.
pub(crate) fn master_context(
    spec: &LaunchSpec,
    variables: BTreeMap<String, String>,
) -> Result<LaunchContext, String> {
    let file = |(name, file): (&String, &LocalFile)| {
        let resource =
            local_resource(file).map_err(|cause| format!("its local resource {name:?} {cause}"))?;
        Ok(BytesEntry { key: name.clone(), value: resource.encode_to_vec() })
    };
    let service_data = spec.service_data.clone().into_iter();
    let credentials = Credentials::from_rest(&spec.tokens, &spec.secrets).ok_or(BAD_CREDENTIALS)?;
    Ok(LaunchContext {
        credentials: Some(credentials.to_bytes()),
        files: spec.files.iter().map(file).collect::<Result<_, String>>()?,
        service_data: service_data.map(|(key, value)| BytesEntry { key, value }).collect(),
        environment: entries(variables),
        commands: spec.commands.clone(),
        acls: acls(spec),
        ..Default::default()
    })
}

fn local_resource(file: &LocalFile) -> Result<LocalResource, String> {
    let number = |names: [&str; 3], name: &str| {
        let found = (1..).zip(names).find(|(_, known)| known.eq_ignore_ascii_case(name));
        found
            .map(|(number, _)| number)
            .ok_or_else(|| format!("is {name:?}, not one of {}", names.join(", ")))
    };
    Ok(LocalResource {
        url: resource_url(&file.url),
        size: file.size,
        timestamp: file.timestamp,
        kind: number(["ARCHIVE", "FILE", "PATTERN"], &file.kind)?,
        visibility: number(["PUBLIC", "PRIVATE", "APPLICATION"], &file.visibility)?,
        pattern: file.pattern.clone(),
    })
}

/// What is no URL is a path in the default file system.
fn resource_url(text: &str) -> ResourceUrl {
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let Ok(url) = Url::parse(text) else {
        return ResourceUrl { port: -1, path: decode(text), ..Default::default() };
    };
    ResourceUrl {
        scheme: Some(url.scheme().into()),
        host: url.host_str().map(Into::into),
        port: url.port().map_or(-1, Into::into),
        path: decode(url.path()),
        user: Some(decode(url.username())).filter(|user| !user.is_empty()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_taken_apart_as_java_takes_them() {
        for (text, scheme, host, port, path) in [
            (
                "hdfs://NameService:8020/a%20b.jar",
                Some("hdfs"),
                Some("NameService"),
                8020,
                "/a b.jar",
            ),
            ("hdfs:///a.jar", Some("hdfs"), None, -1, "/a.jar"),
            ("file:/a.jar", Some("file"), None, -1, "/a.jar"),
            ("/a.jar", None, None, -1, "/a.jar"),
        ] {
            let url = resource_url(text);
            let read = (url.scheme.as_deref(), url.host.as_deref(), url.port, &*url.path);
            assert_eq!(read, (scheme, host, port, path), "{text}");
        }
    }
}
