//! Keeps a member from taking over from Hadoop's manager, if it would not know that one's applications.

use std::collections::BTreeSet;

use prost::Message;

use crate::Settings;
use crate::ensemble::{Ensemble, Fault};
use crate::layout::{Claim, Term};

const READ_AT_ONCE: usize = 64;

/// The one field of Hadoop's record of an application that matters here.
#[derive(Message)]
struct StoredApp {
    /// Absent while it is live.
    #[prost(int32, optional, tag = "5")]
    state: Option<i32>,
}

/// The record of a new term, or else why none may begin.
pub(crate) fn clearance(
    ensemble: &Ensemble,
    settings: &Settings,
    last: &Term,
) -> Result<Result<Term, String>, Fault> {
    match examine(ensemble, settings, last) {
        Err(Fault::Refused(cause)) => Ok(Err(format!(
            "it cannot tell whether Hadoop's manager has live applications: {cause}"
        ))),
        outcome => outcome,
    }
}

fn examine(
    ensemble: &Ensemble,
    settings: &Settings,
    last: &Term,
) -> Result<Result<Term, String>, Fault> {
    let paths = &ensemble.paths;
    if ensemble.session.children(&paths.election)?.iter().any(|name| name.contains("-latch-")) {
        return Ok(Err(
            "Hadoop's manager runs with the Curator elector, which heeds no lock; stop it".into(),
        ));
    }
    if settings.reads_hadoop_store {
        return Ok(Ok(Term::default()));
    }
    let epoch = format!("{}/EpochNode", paths.hadoop_store);
    let [epoch, breadcrumb] = ensemble.read([&epoch, &paths.breadcrumb])?;
    let hadoop_epoch = epoch.map(|epoch| epoch.data);
    let is_hadoops = |data: &[u8]| !Claim::decode(data).is_ok_and(|claim| claim.is_warpline);
    if hadoop_epoch.is_none() && breadcrumb.is_some_and(|crumb| is_hadoops(&crumb.data)) {
        return Ok(Err(format!(
            "Hadoop's manager was active until it crashed, and its store is not in ZooKeeper; taking \
             over would kill its applications. Once none runs, delete {}",
            paths.breadcrumb
        )));
    }
    // Hadoop raises the epoch whenever it becomes active.
    if hadoop_epoch.is_some() && hadoop_epoch != last.hadoop_epoch {
        let live = live_apps(ensemble)?;
        if let Some(first) = live.first() {
            return Ok(Err(format!(
                "Hadoop's store at {} has live applications ({}, such as {first}), and taking over \
                 would kill them. Let them end under Hadoop's manager, or give them up with `yarn \
                 resourcemanager -format-state-store`",
                paths.hadoop_store,
                live.len()
            )));
        }
    }
    Ok(Ok(Term { hadoop_epoch }))
}

fn live_apps(ensemble: &Ensemble) -> Result<BTreeSet<String>, Fault> {
    let root = format!("{}/RMAppRoot", ensemble.paths.hadoop_store);
    let below = |path: &str| -> Result<Vec<String>, Fault> {
        Ok(ensemble.session.children(path)?.iter().map(|name| format!("{path}/{name}")).collect())
    };
    let mut apps = below(&root)?;
    apps.retain(|path| !path.ends_with("/HIERARCHIES"));
    // There the last digits of an id are a level of their own.
    for digits in below(&format!("{root}/HIERARCHIES"))? {
        for start in below(&digits)? {
            apps.extend(below(&start)?);
        }
    }
    let mut live = BTreeSet::new();
    for paths in apps.chunks(READ_AT_ONCE) {
        for (path, app) in paths.iter().zip(ensemble.session.read(paths)?) {
            if app.is_some_and(|app| {
                !StoredApp::decode(&*app.data).is_ok_and(|it| it.state.is_some())
            }) {
                live.insert(path[path.rfind("application_").unwrap_or(0)..].replace('/', ""));
            }
        }
    }
    Ok(live)
}
